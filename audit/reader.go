package audit

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
)

// Containers returns the IDs of the containers that have a log, sorted.
func Containers(dataDir string) ([]string, error) {
	entries, err := os.ReadDir(folder(dataDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var ids []string
	for _, entry := range entries {
		for _, suffix := range []string{currentSuffix, previousSuffix} {
			if id, isLog := strings.CutSuffix(entry.Name(), suffix); isLog {
				ids = append(ids, id)
			}
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}

// Reader reads the logs of some containers, and can be called again to follow
// them. It holds no file open between calls.
type Reader struct {
	dataDir string
	logs    map[string]*position
}

// position is how far a log has been read. A file is known by its first line,
// which holds a time: its name changes when it is rotated, and inode numbers
// are used again.
type position struct {
	firstLine []byte
	offset    int64
}

// NewReader returns a reader of no logs yet.
func NewReader(dataDir string) *Reader {
	return &Reader{dataDir: dataDir, logs: map[string]*position{}}
}

// Add includes a container's log, which need not exist yet.
func (r *Reader) Add(container string) {
	if r.logs[container] == nil {
		r.logs[container] = &position{}
	}
}

// Read returns the records written since the last call, oldest first. They
// include those of any container whose network an added one shares.
func (r *Reader) Read() ([]Record, error) {
	var all []Record
	for again := true; again; {
		known := len(r.logs)
		for container, at := range r.logs {
			records, err := at.read(r.dataDir, container)
			if err != nil {
				return nil, fmt.Errorf("read the audit log of %s: %w", container, err)
			}
			for _, record := range records {
				if record.SharedWith != "" {
					r.Add(record.SharedWith)
				}
			}
			all = append(all, records...)
		}
		again = len(r.logs) > known
	}
	slices.SortStableFunc(all, func(a, b Record) int { return a.Time.Compare(b.Time) })
	return all, nil
}

func (p *position) read(dataDir, container string) ([]Record, error) {
	path, err := logPath(dataDir, container)
	if err != nil {
		return nil, err
	}
	// Newest first, back to the file that was being read. Should the log be
	// rotated meanwhile, a file is met twice, and none is missed.
	var unread []byte
	var newest *position
	for _, suffix := range []string{currentSuffix, previousSuffix} {
		lines, end, err := p.unreadLines(path + suffix)
		if err != nil {
			return nil, err
		}
		if end.offset == 0 || newest != nil && bytes.Equal(end.firstLine, newest.firstLine) {
			continue
		}
		unread = append(lines, unread...)
		if newest == nil {
			newest = &end
		}
		if bytes.Equal(end.firstLine, p.firstLine) {
			break
		}
	}
	if newest != nil {
		*p = *newest
	}
	return decodeLines(unread)
}

// unreadLines returns a file's whole lines after p, or all of them if p is in
// another file, and the position of their end.
func (p *position) unreadLines(path string) (lines []byte, end position, err error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, position{}, nil
	} else if err != nil {
		return nil, position{}, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()

	head := make([]byte, len(p.firstLine))
	if _, err := file.ReadAt(head, 0); err == nil && bytes.Equal(head, p.firstLine) {
		end = *p
	}
	lines, err = io.ReadAll(io.NewSectionReader(file, end.offset, MaxLogSize))
	lines = lines[:bytes.LastIndexByte(lines, '\n')+1]
	if end.offset == 0 {
		end.firstLine = bytes.Clone(lines[:bytes.IndexByte(lines, '\n')+1])
	}
	end.offset += int64(len(lines))
	return lines, end, err
}

func decodeLines(lines []byte) ([]Record, error) {
	var records []Record
	for line := range bytes.Lines(lines) {
		record, whole, err := decode(line)
		if err != nil {
			return nil, err
		}
		if whole {
			records = append(records, record)
		}
	}
	return records, nil
}
