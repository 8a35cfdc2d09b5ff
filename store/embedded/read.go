package embedded

import "bytes"

// beginScan begins an operation that reads some tables straight from Pebble. It must then call s.busy.Done.
func (s *Store) beginScan(scanned tableSet) error {
	s.mu.Lock()
	err := s.enter()
	s.mu.Unlock()
	if err != nil {
		return err
	}
	if err = s.catchUp(scanned); err != nil {
		s.busy.Done()
	}
	return err
}

// catchUp returns once Pebble has all that has been acknowledged in some tables, so that they can be scanned.
func (s *Store) catchUp(scanned tableSet) error { return s.health.await(s.askCheckpoint(scanned)) }

// askCheckpoint returns a channel that closes once Pebble has caught up in some tables, or nil if it has.
func (s *Store) askCheckpoint(scanned tableSet) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.backlog.tables&scanned != 0:
		s.writing().needed = true
		s.startCommitting()
		return s.backlog.stored
	case s.frozen != nil && s.frozen.tables&scanned != 0:
		return s.frozen.stored
	}
	return nil
}

// read gives some rows as they stand when it returns; an absent one is empty. It needs the lock,
// and lets go of it to read the disk.
func (s *Store) read(keys, values [][]byte) (err error) {
	for {
		before := s.storedThrough()
		s.mu.Unlock()
		for i := 0; i < len(keys) && err == nil; i++ {
			values[i] = nil
			err = get(s.db, keys[i], func(value []byte) error {
				values[i] = bytes.Clone(value)
				return nil
			})
		}
		s.mu.Lock()
		// Whatever Pebble lacked is still in a backlog, unless one has been stored meanwhile.
		if err != nil || s.storedThrough() == before {
			break
		}
	}
	for i, key := range keys {
		if value, found := s.recent(key); found {
			values[i] = value
		}
	}
	return err
}

// readRow is read for one row, which it spares the disk if it can. The value is valid while the lock is held.
func (s *Store) readRow(key []byte) ([]byte, error) {
	if value, found := s.recent(key); found {
		return value, nil
	}
	var value [1][]byte
	err := s.read([][]byte{key}, value[:])
	return value[0], err
}

func (s *Store) recent(key []byte) (value []byte, found bool) {
	if value, found = s.backlog.find(key); !found && s.frozen != nil {
		return s.frozen.find(key)
	}
	return value, found
}

func (s *Store) storedThrough() uint64 {
	if s.frozen != nil {
		return s.frozen.number - 1
	}
	return s.backlog.number - 1
}
