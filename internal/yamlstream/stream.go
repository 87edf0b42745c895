// Package yamlstream turns YAML into JSON as kubectl does, in bounded memory however long the
// stream or the Kubernetes list is. Its errors never quote the input.
package yamlstream

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
)

const (
	// A parser holds what it reads about 25 times over, so the text is parsed in pieces of this size.
	pieceBytes = 256 << 10
	// maxPieceBytes bounds text that cannot be cut. Kubernetes stores no object of half that size.
	maxPieceBytes = 4 << 20
	// inFlight is how many pieces are parsed at once.
	inFlight = 4
)

// ToJSON calls use, in order, with runs of JSON values: one value for each document that is not empty.
// A long list comes as several lists, so an alias cannot refer to an item far before it.
func ToJSON(r io.Reader, use func(values []byte) error) error {
	type result struct {
		values []byte
		err    error
	}
	var queue []chan result
	useFirst := func() error {
		first := <-queue[0]
		queue = queue[1:]
		if first.err != nil {
			return first.err
		}
		return use(first.values)
	}
	err := cut(r, func(p piece) error {
		done := make(chan result, 1)
		queue = append(queue, done)
		go func() {
			values, err := p.convert()
			done <- result{values, err}
		}()
		if len(queue) < inFlight {
			return nil
		}
		return useFirst()
	})
	for err == nil && len(queue) > 0 {
		err = useFirst()
	}
	return err
}

// piece is a part of the stream that is YAML by itself.
type piece struct {
	text []byte
	// lineOffset turns a line number of text into one of the stream.
	lineOffset int
}

var (
	documentStart = regexp.MustCompile(`^---(\s|$)`)
	itemsKey      = regexp.MustCompile(`^items:\s*$`)
	itemStart     = regexp.MustCompile(`^ *-(\s|$)`)
)

// cut divides the stream between documents, and between the items of a list. Each piece of a list
// gets the lines that came before its first item, and ends with a kind as kubectl's lists do.
// A cut that falls inside quotes or brackets leaves a piece that does not parse: it is never misread.
func cut(r io.Reader, emit func(piece) error) error {
	var (
		current  piece
		position listPosition
		document int // Where the latest document starts in current.text.
		head     []byte
		repeated int // How much of current.text is a head that an earlier piece had too.
	)
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, 64<<10), maxPieceBytes)
	number := 0
	for lines.Scan() {
		line := lines.Bytes()
		number++
		full := len(current.text)-repeated >= pieceBytes
		switch position.advance(line) {
		case atDocument:
			if full {
				if err := emit(current); err != nil {
					return err
				}
				current = newPiece(nil, number)
				repeated = 0
			}
			document = len(current.text)
		case atFirstItem:
			head = slices.Clone(current.text[document:])
		case atLaterItem:
			if full {
				current.text = append(current.text, "kind: List\n"...)
				if err := emit(current); err != nil {
					return err
				}
				current = newPiece(head, number)
				repeated = len(head)
				document = 0
			}
		case elsewhere:
		}
		current.text = append(append(current.text, line...), '\n')
		if len(current.text) > maxPieceBytes {
			return tooLarge(number)
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return tooLarge(number + 1)
	}
	if lines.Err() != nil {
		return lines.Err()
	}
	return emit(current)
}

func newPiece(head []byte, nextLine int) piece {
	text := append(make([]byte, 0, pieceBytes+pieceBytes/8), head...)
	return piece{text: text, lineOffset: nextLine - 1 - bytes.Count(head, []byte("\n"))}
}

func tooLarge(line int) error {
	return fmt.Errorf("line %d: one YAML object is larger than %d MiB; give it as JSON", line, maxPieceBytes>>20)
}

type boundary int

const (
	elsewhere boundary = iota
	atDocument
	atFirstItem
	atLaterItem
)

// listPosition follows the lines of a document's top-level "items".
type listPosition struct {
	afterKey bool
	// dash is the indentation and the dash that start each item, or nil outside the list.
	dash []byte
}

func (p *listPosition) advance(line []byte) boundary {
	content := bytes.TrimLeft(line, " \t")
	if len(content) == 0 || content[0] == '#' {
		return elsewhere
	}
	if p.dash != nil && bytes.HasPrefix(line, p.dash) && itemStart.Match(line) {
		return atLaterItem
	}
	if p.afterKey && itemStart.Match(line) {
		*p = listPosition{dash: slices.Clone(line[:len(line)-len(content)+1])}
		return atFirstItem
	}
	p.afterKey = false
	if len(content) < len(line) {
		return elsewhere
	}
	*p = listPosition{afterKey: itemsKey.Match(line)}
	if documentStart.Match(line) {
		return atDocument
	}
	return elsewhere
}
