//go:build !unix

package http1

import "time"

// isQuiet is false of an idle connection that the server has closed, or sent anything down.
func (c *conn) isQuiet() bool { return c.staysQuiet(time.Millisecond) }
