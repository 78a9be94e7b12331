package inspect

import (
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// askForReadableResponse takes from a request each means to get a response
// in which the gate would not recognise a credential: a compression that it
// can't undo, or a range that cuts the value in pieces.
func askForReadableResponse(header http.Header) {
	encoding := "identity"
	if httpguts.HeaderValuesContainsToken(header["Accept-Encoding"], "gzip") {
		encoding = "gzip"
	}
	removeHeaders(header, "Accept-Encoding", "Range", "If-Range", "Request-Range", "Sec-Websocket-Extensions", "Grpc-Accept-Encoding")
	header.Set("Accept-Encoding", encoding)
}

// decompress makes a response's body plain, or fails.
func decompress(response *http.Response) error {
	body := &decompressor{compressed: response.Body}
	switch strings.ToLower(strings.Join(response.Header.Values("Content-Encoding"), ",")) {
	case "", "identity":
		return nil
	case "gzip", "x-gzip":
		body.open = func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) }
	case "deflate":
		body.open = func(r io.Reader) (io.Reader, error) { return zlib.NewReader(r) }
	default:
		return safeError{errors.New("the server used a Content-Encoding that was not asked for, which the gate can't check")}
	}
	response.Header.Del("Content-Encoding")
	response.Header.Del("Content-Length")
	response.ContentLength = -1
	if response.Request.Method != http.MethodHead && response.StatusCode != http.StatusNoContent && response.StatusCode != http.StatusNotModified {
		response.Body = readCloser{body, response.Body}
	}
	return nil
}

// decompressor opens its stream at the first read, so that the response's
// headers don't wait for its body.
type decompressor struct {
	compressed io.Reader
	open       func(io.Reader) (io.Reader, error)
	plain      io.Reader
}

func (d *decompressor) Read(p []byte) (int, error) {
	if d.plain == nil {
		plain, err := d.open(d.compressed)
		if err != nil {
			return 0, err
		}
		d.plain = plain
	}
	return d.plain.Read(p)
}
