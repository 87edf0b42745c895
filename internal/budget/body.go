package budget

import (
	"errors"
	"io"
	"sync"
)

const (
	// firstRead is the most that is set aside for a body on its announcement alone.
	firstRead = 64 << 10
	// freeBody is the size of a body that RequestCost covers.
	freeBody = 4 << 10
)

// spares are used buffers of three sizes. Allocating each body anew would cost a seventh of the 60 kB updates a second.
var spares = [...]struct {
	size int
	sync.Pool
}{{size: 16 << 10}, {size: firstRead}, {size: 512 << 10}}

// ReadAll reads r to its end, and takes memory as the bytes arrive. length is the announced length,
// or negative. After ErrTooLarge or ErrFull it returns what it has consumed.
func (l *Lease) ReadAll(r io.Reader, length int64, limit int) ([]byte, error) {
	if length > int64(limit) {
		return nil, ErrTooLarge
	}
	// There is room for one byte more than can come, so that the end is seen without growing.
	most := limit + 1
	size := freeBody
	if length >= 0 {
		most = int(length) + 1
		size = min(most, firstRead)
	}
	var body []byte
	for len(body) < most {
		if len(body) == cap(body) {
			larger, err := l.buffer(size, cap(body))
			if err != nil {
				return body, err
			}
			body = append(larger, body...)
			size = min(most, 4*cap(body))
		}
		n, err := r.Read(body[len(body):min(cap(body), most)])
		body = body[:len(body)+n]
		if errors.Is(err, io.EOF) && len(body) < most {
			return body, nil
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return body, err
		}
	}
	return body, ErrTooLarge
}

// buffer returns an empty buffer of at least this size, or ErrFull. A body that outgrows the spares
// pays only for the difference, since its earlier buffer becomes garbage.
func (l *Lease) buffer(size, outgrown int) ([]byte, error) {
	if size <= freeBody {
		return make([]byte, 0, size), nil
	}
	for i := range spares {
		spare := &spares[i]
		if size > spare.size {
			continue
		}
		if err := l.Grow(spare.size); err != nil {
			return nil, err
		}
		buffer, _ := spare.Get().(*[]byte)
		if buffer == nil {
			buffer = new(make([]byte, 0, spare.size))
		}
		l.buffers = append(l.buffers, buffer)
		return *buffer, nil
	}
	if err := l.Grow(size - outgrown); err != nil {
		return nil, err
	}
	return make([]byte, 0, size), nil
}

// Recycle lets other requests overwrite the bodies that ReadAll has returned. It is optional.
func (l *Lease) Recycle() {
	for _, buffer := range l.buffers {
		for i := range spares {
			if cap(*buffer) == spares[i].size {
				spares[i].Put(buffer)
			}
		}
	}
	l.buffers = nil
}
