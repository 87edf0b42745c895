package buffer

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
)

func TestReadKeepsEveryByteUpToTheLimit(t *testing.T) {
	const limit = 3 << 20
	budget := NewBudget(NewBudget(nil, smallSize, limit), smallSize, limit)
	for _, size := range []int{0, 1, minSize, smallSize - 1, smallSize, maxPooled + 1, limit, limit + 1} {
		for _, length := range []int64{int64(size), -1} {
			text := strings.Repeat("x", size)
			r := iotest.HalfReader(strings.NewReader(text))
			buf, err := budget.Read(t.Context(), r, length, limit)
			rest, _ := io.ReadAll(r)
			if string(buf.Bytes)+string(rest) != text || errors.Is(err, ErrTooLarge) != (size > limit) || size <= limit && (err != nil || len(rest) > 0) {
				t.Fatalf("size %d, length %d: read %d, %v", size, length, len(buf.Bytes), err)
			}
			buf.Release() // The budget covers one body, so a leak would fail the next.
		}
	}
}

func TestLargeBodiesWaitAndSmallOnesDoNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := NewBudget(nil, 1<<20, 1<<20)
		read := func(size int) (*Buffer, error) {
			return budget.Read(t.Context(), strings.NewReader(strings.Repeat("x", size)), int64(size), 1<<20)
		}
		held, _ := read(1 << 20)
		if _, err := read(40_000); err != nil {
			t.Errorf("a small body: %v", err)
		}
		if _, err := read(1 << 19); !errors.Is(err, ErrFull) {
			t.Errorf("a large body: %v", err)
		}
		go held.Release()
		if _, err := read(1 << 19); err != nil {
			t.Errorf("once there is room: %v", err)
		}
	})
}

func TestABodyOfUnknownLengthHoldsOnlyWhatItUses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := NewBudget(nil, 1<<20, 12<<20)
		for size, count := range map[int]int{21: 1000, 10_000: 30, 70_000: 30} {
			for range count {
				buf, err := budget.Read(t.Context(), strings.NewReader(strings.Repeat("x", size)), -1, 4<<20)
				if err != nil {
					t.Fatalf("%d bytes: %v", size, err)
				}
				defer buf.Release()
			}
		}
	})
}
