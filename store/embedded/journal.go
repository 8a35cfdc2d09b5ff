package embedded

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	// firstBacklog follows the two empty ones that a new journal has.
	firstBacklog = 2
	// headroom is enough for the commits that are under way when the disk fills.
	headroom = 256 << 10
)

// zeros are written a page at a time. The system would cache a larger write as one large page,
// and go over all of that at each sync.
var zeros [4 << 10]byte

// journal makes backlogs durable. It has two files, which they take in turn: a backlog overwrites
// the last but one, which Pebble has by then.
//
// A file is filled with zeros ahead of its records. A full disk is thus met while there is still room
// to finish what was begun, and a sync has no change of size to record.
type journal struct {
	health *health

	mu    sync.Mutex
	files [2]journalFile
	// newest is the header of the file in use, and end is where its next record goes.
	newest journalHeader
	end    int64
	record []byte
	// cramped says that the disk had no space for the headroom, and that a goroutine is waiting for some.
	cramped, closed bool
}

type journalFile struct {
	vfs.File
	// size counts only what has been synced.
	size int64
}

func (f folder) journalPath(i int) string { return f.fs.PathJoin(f.dir, fmt.Sprint("journal-", i)) }

func (f folder) createJournal() error {
	for i := range firstBacklog {
		created, err := f.fs.Create(f.journalPath(i), vfs.WriteCategoryUnspecified)
		if err != nil {
			return err
		}
		file := journalFile{created, journalHeaderSize}
		_, err = file.Write(journalHeader{number: uint64(i)}.append(nil))
		if err := errors.Join(err, file.grow(headroom), file.Close()); err != nil {
			return err
		}
	}
	return syncDir(f.fs, f.dir)
}

// journalIsUsed is false of a journal that is missing or has just been made.
func (f folder) journalIsUsed() bool {
	file, err := f.fs.Open(f.journalPath(firstBacklog % 2))
	if err != nil {
		return false
	}
	defer file.Close()
	header, err := readJournalHeader(file)
	return err == nil && header.number >= firstBacklog
}

func (f folder) openJournal(h *health) (*journal, error) {
	j := &journal{health: h}
	for i := range j.files {
		info, err := f.fs.Stat(f.journalPath(i))
		if errors.Is(err, fs.ErrNotExist) {
			err = damaged(errors.New("its journal is missing"))
		}
		if err == nil {
			j.files[i].size = info.Size()
			j.files[i].File, err = f.fs.OpenReadWrite(f.journalPath(i), vfs.WriteCategoryUnspecified)
		}
		if err == nil {
			err = j.files[i].Sync() // The last process may have died before it could.
		}
		if err != nil {
			return nil, errors.Join(err, j.close())
		}
	}
	return j, nil
}

// backlogsAfter reads the backlogs that follow the one that Pebble has last stored.
func (j *journal) backlogsAfter(stored uint64) (backlogs []*backlog, err error) {
	var headers [2]journalHeader
	for i := range headers {
		if headers[i], err = readJournalHeader(j.files[i]); err != nil {
			return nil, err
		}
	}
	newest := max(headers[0].number, headers[1].number)
	switch j.newest = headers[newest%2]; {
	case j.newest.number != newest || headers[(newest+1)%2].number != newest-1 || stored > newest:
		return nil, damaged(errors.New("its journal is not its own, or is out of date"))
	case stored+2 < newest:
		return nil, damaged(errors.New("its database has lost writes that were synced"))
	}
	for number := stored + 1; number <= newest; number++ {
		file := j.files[number%2]
		content := make([]byte, file.size)
		if _, err := io.ReadFull(io.NewSectionReader(file, 0, file.size), content); err != nil {
			return nil, err
		}
		b := newBacklog(number)
		if j.end, err = headers[number%2].eachRecord(content, b.replay); err != nil {
			return nil, damaged(err)
		}
		if number < newest && j.end < j.newest.previousEnd {
			return nil, damaged(errLostRecords)
		}
		backlogs = append(backlogs, b)
	}
	return backlogs, nil
}

// append adds writes to a backlog's file, and syncs them. It may be repeated if the disk was full.
func (j *journal) append(number uint64, writes []byte) error {
	if len(writes) == 0 {
		return nil
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	file, header, at, record := &j.files[number%2], j.newest, j.end, j.record[:0]
	if number != header.number {
		header, at = journalHeader{number: number, previousEnd: j.end}, 0
		_, _ = rand.Read(header.mark[:]) // It never fails.
		record = header.append(record)
	}
	if record = header.appendRecord(record, writes); cap(record) <= headroom {
		j.record = record
	}
	end := at + int64(len(record))
	if err := file.grow(end + recordHeaderSize); err != nil {
		return err
	}
	if _, err := file.WriteAt(record, at); err != nil {
		return err
	}
	if err := file.sync(); err != nil {
		return err
	}
	j.newest, j.end = header, end
	if j.cramped {
		return nil
	}
	err := j.keepHeadroom()
	if j.cramped {
		j.health.stall(errDiskFull)
		go j.awaitSpace()
		return nil
	}
	return err
}

func (j *journal) keepHeadroom() error {
	err := j.files[j.newest.number%2].grow(j.end + headroom)
	j.cramped = isDiskFull(err)
	return err
}

func (j *journal) awaitSpace() {
	defer j.health.resume()
	err := j.health.persist(func() error {
		j.mu.Lock()
		defer j.mu.Unlock()
		if j.closed {
			return nil
		}
		return j.keepHeadroom()
	})
	if err != nil {
		j.health.fail(err)
	}
}

func (j *journal) close() (err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.closed = true
	for _, file := range j.files {
		if file.File != nil {
			err = errors.Join(err, file.Close())
		}
	}
	return err
}

func (f *journalFile) grow(least int64) error {
	if f.size >= least {
		return nil
	}
	size := f.size
	for size < least || size%headroom != 0 {
		n, err := f.WriteAt(zeros[size%int64(len(zeros)):], size)
		if size += int64(n); err != nil {
			return err
		}
	}
	if err := f.sync(); err != nil {
		return err
	}
	f.size = size
	return nil
}

// sync hides the kind of its error, so that it is not repeated as a write is: its data may be gone.
func (f *journalFile) sync() error {
	if err := f.SyncData(); err != nil {
		return errors.New("syncing the journal: " + err.Error())
	}
	return nil
}
