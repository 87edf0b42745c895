// Package textfile reads the files that people write, however their editor saved them.
package textfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxBytes is far more than any setting, secret or bundle of certificates.
const maxBytes = 16 << 20

// NewReader drops a byte order mark and turns UTF-16 that has one into UTF-8.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(encoding.Nop.NewDecoder()))
}

// CheckName refuses a URL, a connection string or a PEM block in place of the name of a file or
// folder. Any later error would quote the name, and these hold secrets.
func CheckName(name string) error {
	switch {
	case strings.Contains(name, "://"), strings.Contains(name, "password="):
		return errors.New("expected the name of a file or folder, not a URL")
	case strings.Contains(name, "\n"), strings.Contains(name, "-----BEGIN"):
		return errors.New("expected the name of a file, not its content")
	}
	return nil
}

// Read returns the text of a small file. Its errors leave the name out, since a password is easily
// given in place of the file that holds it; the caller says which flag or key it is.
func Read(path string) ([]byte, error) {
	if err := CheckName(path); err != nil {
		return nil, err
	}
	file, err := os.Open(path) //nolint:gosec // The operator names the file.
	if err != nil {
		return nil, withoutName(err)
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(NewReader(file), maxBytes+1))
	if err != nil {
		return nil, withoutName(err)
	}
	if len(text) > maxBytes {
		return nil, fmt.Errorf("the file is larger than %d MiB", maxBytes>>20)
	}
	return text, nil
}

func withoutName(err error) error {
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}
	return fmt.Errorf("cannot read the file: %w", err)
}
