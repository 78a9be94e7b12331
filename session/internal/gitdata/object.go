package gitdata

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"strings"
)

// maxObject bounds what is held in memory for one object.
const maxObject = 1 << 30

// ID is an object's name in hexadecimal, by SHA-1 or SHA-256.
type ID string

func (id ID) valid(hashSize int) bool {
	return len(id) == 2*hashSize && strings.Trim(string(id), "0123456789abcdef") == ""
}

// LoosePath returns the object's file, relative to its repository.
func (id ID) LoosePath() string { return "objects/" + string(id[:2]) + "/" + string(id[2:]) }

// Object is a commit, tree or blob.
type Object struct {
	Kind string
	Data []byte
}

func (o Object) header() []byte { return fmt.Appendf(nil, "%s %d\x00", o.Kind, len(o.Data)) }

func (o Object) id(hashSize int) ID {
	hash := sha1.New()
	if hashSize == sha256.Size {
		hash = sha256.New()
	}
	hash.Write(o.header())
	hash.Write(o.Data)
	return ID(hex.EncodeToString(hash.Sum(nil)))
}

// WriteLoose writes the object in the form of a loose object's file.
func (o Object) WriteLoose(w io.Writer) error {
	deflated, err := zlib.NewWriterLevel(w, zlib.BestSpeed)
	if err != nil {
		return err
	}
	_, headerErr := deflated.Write(o.header())
	_, dataErr := deflated.Write(o.Data)
	return errors.Join(headerErr, dataErr, deflated.Close())
}

func parseLoose(file io.Reader) (Object, error) {
	const longestHeader = 32
	content, err := inflate(file, maxObject+longestHeader)
	if err != nil {
		return Object{}, err
	}
	// The size goes unread: an object is checked against its name.
	header, data, _ := bytes.Cut(content, []byte{0})
	kind, _, _ := bytes.Cut(header, []byte{' '})
	return Object{string(kind), data}, nil
}

func inflate(deflated io.Reader, limit int64) ([]byte, error) {
	reader, err := zlib.NewReader(deflated)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(reader, limit+1))
	if err == nil && int64(len(data)) > limit {
		err = errTooLarge
	}
	return data, err
}

var (
	errTooLarge  = errors.New("it is larger than 1 GiB")
	errMalformed = errors.New("it is malformed")
)

// link is an object's reference to another.
type link struct {
	id   ID
	kind string
}

func (o Object) links(hashSize int) ([]link, error) {
	switch o.Kind {
	case "commit":
		return commitLinks(string(o.Data), hashSize)
	case "tree":
		return treeLinks(o.Data, hashSize)
	}
	return nil, nil
}

func commitLinks(commit string, hashSize int) ([]link, error) {
	var links []link
	field, kind := "tree ", "tree"
	for line := range strings.Lines(commit) {
		value, found := strings.CutPrefix(strings.TrimSuffix(line, "\n"), field)
		if !found {
			break
		}
		if !ID(value).valid(hashSize) {
			return nil, errMalformed
		}
		links = append(links, link{ID(value), kind})
		field, kind = "parent ", "commit"
	}
	if len(links) == 0 {
		return nil, errMalformed
	}
	return links, nil
}

func treeLinks(tree []byte, hashSize int) ([]link, error) {
	var links []link
	for len(tree) > 0 {
		header, rest, found := bytes.Cut(tree, []byte{0})
		if !found || len(rest) < hashSize {
			return nil, errMalformed
		}
		id := ID(hex.EncodeToString(rest[:hashSize]))
		mode, name, _ := strings.Cut(string(header), " ")
		if name == "" || name == "." || name == ".." || strings.EqualFold(name, ".git") || strings.Contains(name, "/") {
			return nil, fmt.Errorf("it holds the name %q", name)
		}
		switch strings.TrimLeft(mode, "0") {
		case "40000":
			links = append(links, link{id, "tree"})
		case "160000": // A submodule's commit is in another repository.
		default:
			links = append(links, link{id, "blob"})
		}
		tree = rest[hashSize:]
	}
	return links, nil
}
