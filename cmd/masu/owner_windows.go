package main

// keepOwner has nothing to do, since new files inherit their folder's permissions.
func keepOwner(string) error { return nil }
