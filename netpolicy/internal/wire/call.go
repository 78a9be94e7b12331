package wire

import "os"

// RemoteError is an error that the other end reported, as opposed to a failure
// of the channel.
type RemoteError string

func (e RemoteError) Error() string { return string(e) }

type answer struct {
	Error  RemoteError `json:"error,omitempty"`
	Result any         `json:"result,omitempty"`
}

// Call sends a request and waits for its answer. The result may be nil.
func (c *Conn) Call(request, result any, files ...*os.File) ([]*os.File, error) {
	if err := c.Send(request, files...); err != nil {
		return nil, err
	}
	reply := answer{Result: result}
	received, err := c.Receive(&reply)
	if err == nil && reply.Error != "" {
		return nil, reply.Error
	}
	return received, err
}

// Answer answers a call with a result and files, which it closes, or with a failure.
func (c *Conn) Answer(result any, files []*os.File, failure error) error {
	defer CloseAll(files)
	if failure != nil {
		return c.Send(answer{Error: RemoteError(failure.Error())})
	}
	return c.Send(answer{Result: result}, files...)
}
