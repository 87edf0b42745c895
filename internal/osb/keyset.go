package osb

import (
	"hash/maphash"
	"math/bits"
	"slices"
)

// keySet finds repeated keys without allocating. It holds a hash of each key of the objects that are
// open. Should two of its 63-bit hashes collide, the body merely counts as opaque.
type keySet struct{ hashes, table []uint64 }

var keySeed = maphash.MakeSeed()

func (k *keySet) add(key []byte) {
	if len(k.hashes) == cap(k.hashes) { // Doubling leaves less garbage than append's small steps.
		k.hashes = slices.Grow(k.hashes, len(k.hashes))
	}
	k.hashes = append(k.hashes, maphash.Bytes(keySeed, key)|1) // Zero marks a free slot.
}

// repeatsFrom drops the keys from the first-th on, which are one object's, and reports whether any repeats.
func (k *keySet) repeatsFrom(first int) bool {
	keys := k.hashes[first:]
	if k.hashes = k.hashes[:first]; len(keys) < 2 {
		return false
	}
	size := 2 << bits.Len(uint(len(keys)))
	k.table = slices.Grow(k.table[:0], size)[:size]
	clear(k.table)
	for _, key := range keys {
		slot := int(key>>33) & (size - 1)
		for ; k.table[slot] != 0; slot = (slot + 1) & (size - 1) {
			if k.table[slot] == key {
				return true
			}
		}
		k.table[slot] = key
	}
	return false
}
