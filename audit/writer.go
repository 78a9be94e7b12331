package audit

import (
	"errors"
	"sync"
	"time"
)

const (
	// foldWindow is how long repeats are counted before the count is written.
	foldWindow = 5 * time.Second
	// maxFolded bounds the distinct records that are remembered in one window.
	maxFolded = 1024
)

// Writer appends one container's records, and folds repeats: the first is
// written at once, and those that soon follow become one record with a count.
type Writer struct {
	dataDir string
	origin  Origin

	mu     sync.Mutex
	recent map[Record]repeats
	timer  *time.Timer
}

type repeats struct {
	count uint64
	last  time.Time
}

// NewWriter returns a writer that marks each record with origin.
func NewWriter(dataDir string, origin Origin) *Writer {
	return &Writer{dataDir: dataDir, origin: origin, recent: map[Record]repeats{}}
}

// Write records that something happened now.
func (w *Writer) Write(record Record) error {
	record = record.Clipped()
	record.Origin, record.Time, record.Count = w.origin, time.Time{}, 0
	if record.Event == Inference && record.Decision != Deny {
		return Append(w.dataDir, record) // Each has its own cost.
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	if seen, repeated := w.recent[record]; repeated {
		w.recent[record] = repeats{seen.count + 1, time.Now()}
		return nil
	}
	var err error
	if len(w.recent) == maxFolded {
		err = w.flush()
	}
	w.recent[record] = repeats{}
	if w.timer == nil {
		// What keeps a count from being written will fail the next Write too.
		w.timer = time.AfterFunc(foldWindow, func() { _ = w.Flush() })
	}
	return errors.Join(err, Append(w.dataDir, record))
}

// Flush writes the counts of the repeats so far.
func (w *Writer) Flush() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.flush()
}

func (w *Writer) flush() (err error) {
	if w.timer != nil {
		w.timer.Stop()
		w.timer = nil
	}
	for record, seen := range w.recent {
		if seen.count > 0 && err == nil {
			record.Count, record.Time = seen.count, seen.last
			err = Append(w.dataDir, record)
		}
	}
	clear(w.recent)
	return err
}
