package budget

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func TestReadAll(t *testing.T) {
	const limit = 200_000
	for _, size := range []int{0, 1, freeBody, freeBody + 1, firstRead, limit, limit + 1} {
		text := strings.Repeat("x", size)
		for _, length := range []int64{int64(size), -1} {
			body, err := new(Lease).ReadAll(iotest.HalfReader(strings.NewReader(text)), length, limit)
			if errors.Is(err, ErrTooLarge) != (size > limit) || (size <= limit && string(body) != text) {
				t.Errorf("%d bytes, announced as %d: got %d, %v", size, length, len(body), err)
			}
		}
	}
}

func TestAnAnnouncementAloneTakesLittle(t *testing.T) {
	pool := NewPool(1 << 30)
	lease := Lease{Share: pool.NewShare()}
	stalled := io.MultiReader(strings.NewReader(strings.Repeat("x", 9000)), iotest.ErrReader(io.ErrUnexpectedEOF))
	if _, err := lease.ReadAll(stalled, 4<<20, 4<<20); err == nil || pool.used.Load() > firstRead {
		t.Errorf("%d bytes taken, %v", pool.used.Load(), err)
	}
	lease.Release()
	if pool.used.Load() != 0 {
		t.Errorf("%d bytes are still taken", pool.used.Load())
	}
}

func TestEachShareHasRoomWhateverTheOthersTake(t *testing.T) {
	const size, shares = 1000, 4
	pool := NewPool(size)
	pool.SetShares(shares)
	for i := range shares {
		lease := Lease{Share: pool.NewShare()}
		for lease.Grow(1) == nil {
			continue
		}
		if lease.held < size/2/shares || (i == 0 && lease.held != size/2) || pool.used.Load() > size {
			t.Errorf("share %d got %d, and all hold %d", i, lease.held, pool.used.Load())
		}
	}
}

func TestABodyLastsUntilItIsRecycled(t *testing.T) {
	read := func(lease *Lease, text string) []byte {
		body, err := lease.ReadAll(strings.NewReader(text), int64(len(text)), 1<<20)
		if err != nil || string(body) != text {
			t.Fatalf("got %d of %d bytes, %v", len(body), len(text), err)
		}
		return body
	}
	for _, size := range []int{6000, 60_000, 400_000} {
		var first, second, third Lease
		text := strings.Repeat("a", size)
		body := read(&first, text)
		first.Release()
		read(&second, strings.Repeat("b", size))
		second.Recycle()
		read(&third, strings.Repeat("c", size-1))
		if string(body) != text {
			t.Errorf("a body of %d bytes was overwritten", size)
		}
	}
}

func TestALargeBodyCostsLittleMoreThanItsSize(t *testing.T) {
	const size = 4 << 20
	lease := Lease{Share: NewPool(1 << 30).NewShare()}
	if _, err := lease.ReadAll(strings.NewReader(strings.Repeat("x", size)), size, size); err != nil || lease.held > size+2*firstRead {
		t.Errorf("it costs %d bytes, %v", lease.held, err)
	}
}
