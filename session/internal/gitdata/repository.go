// Package gitdata reads branches and objects from a repository that an agent
// has written, without running git and without believing any of it.
package gitdata

import (
	"crypto/sha1"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"

	"github.com/agentrun/agentrun/session/internal/layer"
)

// maxTextFile bounds the configuration and the list of packed references.
const maxTextFile = 256 << 20

// Repository is a git directory in a stack of layers.
type Repository struct {
	files layer.Stack
	dir   string
	// hashSize is the length of an object's name, in bytes.
	hashSize int
	// Borrows is set if objects may be elsewhere: in an alternate, or still on
	// the server of a partial clone.
	Borrows bool

	packs       []*pack
	packsOpened bool
	opened      []*os.File
}

// ErrReftable is the error for a repository whose references aren't files.
var ErrReftable = errors.New("the repository keeps its references in a reftable")

// Open opens a repository that is trusted, or returns nil if dir holds none.
func Open(files layer.Stack, dir string) (*Repository, error) {
	r := &Repository{files: files, dir: dir, hashSize: sha1.Size}
	head, headErr := files.Find(path.Join(dir, "HEAD"))
	objects, objectsErr := files.Find(path.Join(dir, "objects"))
	if head == nil || !objects.IsDir() {
		return nil, errors.Join(headErr, objectsErr)
	}
	config, configErr := r.readText("config")
	alternates, alternatesErr := r.readText("objects/info/alternates")
	r.Borrows = alternates != ""
	for line := range strings.Lines(config) {
		switch strings.ToLower(strings.Join(strings.Fields(line), "")) {
		case "objectformat=sha256":
			r.hashSize = sha256.Size
		case "promisor=true":
			r.Borrows = true
		case "refstorage=reftable":
			return nil, ErrReftable
		}
	}
	return r, errors.Join(configErr, alternatesErr)
}

// In returns the same repository as another stack shows it.
func (r *Repository) In(files layer.Stack) *Repository {
	return &Repository{files: files, dir: r.dir, hashSize: r.hashSize}
}

// Close closes the packs.
func (r *Repository) Close() {
	for _, file := range r.opened {
		_ = file.Close()
	}
}

// readText returns "" unless name is a regular file.
func (r *Repository) readText(name string) (string, error) {
	entry, err := r.files.Find(path.Join(r.dir, name))
	if !entry.IsRegular() || entry.Size > maxTextFile {
		return "", err
	}
	text, err := entry.ReadAll()
	return string(text), err
}

// Has reports whether the repository has an object of that name.
func (r *Repository) Has(id ID) (bool, error) {
	if pack, _, err := r.findPacked(id); pack != nil || err != nil {
		return pack != nil, err
	}
	loose, err := r.files.Find(path.Join(r.dir, id.LoosePath()))
	return loose != nil, err
}

// errMissing is the cause of an error about an object that isn't there.
var errMissing = errors.New("it is missing")

// Read returns an object, if its content has the hash that names it. One that
// didn't could stand in for any file or commit that the user later fetches.
func (r *Repository) Read(id ID) (Object, error) {
	object, err := r.readUnchecked(id)
	if err == nil && object.id(r.hashSize) != id {
		err = errors.New("its content doesn't match its name")
	}
	if err != nil {
		return Object{}, fmt.Errorf("object %s: %w", id, err)
	}
	return object, nil
}

func (r *Repository) readUnchecked(id ID) (Object, error) {
	loose, err := r.files.Find(path.Join(r.dir, id.LoosePath()))
	if err != nil {
		return Object{}, err
	}
	if loose.IsRegular() {
		file, err := loose.Open()
		if err != nil {
			return Object{}, err
		}
		defer file.Close()
		return parseLoose(file)
	}
	pack, offset, err := r.findPacked(id)
	if err != nil {
		return Object{}, err
	}
	if pack == nil {
		return Object{}, errMissing
	}
	return pack.read(offset)
}

func (r *Repository) findPacked(id ID) (*pack, int64, error) {
	if !r.packsOpened {
		if err := r.openPacks(); err != nil {
			return nil, 0, err
		}
		r.packsOpened = true
	}
	for _, pack := range r.packs {
		if offset, found := pack.find(id); found {
			return pack, offset, nil
		}
	}
	return nil, 0, nil
}

func (r *Repository) openPacks() error {
	folder := path.Join(r.dir, "objects/pack")
	names, err := r.files.List(folder)
	for _, name := range names {
		if stem, isIndex := strings.CutSuffix(name, ".idx"); isIndex && err == nil {
			err = r.openPack(path.Join(folder, stem))
		}
	}
	return err
}

func (r *Repository) openPack(stem string) error {
	index, indexErr := r.files.Find(stem + ".idx")
	data, dataErr := r.files.Find(stem + ".pack")
	if !index.IsRegular() || !data.IsRegular() {
		return errors.Join(indexErr, dataErr)
	}
	indexFile, indexErr := index.Open()
	dataFile, dataErr := data.Open()
	r.opened = append(r.opened, indexFile, dataFile)
	if err := errors.Join(indexErr, dataErr); err != nil {
		return err
	}
	// Like git, pass over a pack that makes no sense.
	if p := (&pack{index: indexFile, data: dataFile, hashSize: int64(r.hashSize)}); p.readHeader() == nil {
		r.packs = append(r.packs, p)
	}
	return nil
}
