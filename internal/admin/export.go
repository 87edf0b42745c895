package admin

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"osb-proxy/internal/store"
)

// An export is JSON lines: a header, an Entry for each record, and a trailer that shows it is whole.
// It holds the id of the fingerprint key but not the key, without which it gives no value away.
type (
	header struct {
		Format  string `json:"format"`
		Version int    `json:"version"`
		KeyID   string `json:"key_id"`
	}
	trailer struct {
		Records *int `json:"records"`
	}
)

const exportFormat = "osb-proxy-export"

// Each visits every record in key order.
func Each(ctx context.Context, records Records, withHistory bool, visit func(Entry) error) error {
	after := new(store.Key)
	for {
		page, err := records.Call(ctx, Request{After: after, WithHistory: withHistory})
		if err != nil {
			return err
		}
		for _, entry := range page.Entries {
			if err := visit(entry); err != nil {
				return err
			}
			*after = entry.Key
		}
		if len(page.Entries) < Batch {
			return nil
		}
	}
}

// Export writes every record. It returns how many, and the keys of the damaged ones that it left out.
func Export(ctx context.Context, records Records, keyID string, w io.Writer) (count int, damaged []store.Key, err error) {
	buffered := bufio.NewWriter(w)
	lines := jsontext.NewEncoder(buffered)
	if err := json.MarshalEncode(lines, header{exportFormat, store.FormatVersion, keyID}); err != nil {
		return 0, nil, err
	}
	err = Each(ctx, records, true, func(entry Entry) error {
		if entry.Record == nil {
			damaged = append(damaged, entry.Key)
			return nil
		}
		count++
		return json.MarshalEncode(lines, entry)
	})
	if err == nil {
		err = errors.Join(json.MarshalEncode(lines, trailer{&count}), buffered.Flush())
	}
	return count, damaged, err
}

// Backup is an export that has been read to its end and found sound.
type Backup struct {
	KeyID   string
	Entries []Entry
}

// CheckHeader returns an error unless r starts as an export does.
func CheckHeader(r io.Reader) error {
	_, err := readHeader(jsontext.NewDecoder(r))
	return err
}

func readHeader(lines *jsontext.Decoder) (first header, err error) {
	err = json.UnmarshalDecode(lines, &first)
	switch {
	case errors.Is(err, io.EOF):
		err = errors.New("the input is empty; expected the output of osb-proxy instances export")
	case err != nil || first.Format != exportFormat:
		err = errors.New("the input is not the output of osb-proxy instances export; for ServiceInstances, use osb-proxy adopt")
	case first.Version < 1 || first.Version > store.FormatVersion:
		err = fmt.Errorf("the export has format version %d and this build reads up to version %d: use the newer osb-proxy that wrote it",
			first.Version, store.FormatVersion)
	}
	return first, err
}

// ReadBackup checks a whole export, so that bad input is found before anything is written.
func ReadBackup(r io.Reader) (*Backup, error) {
	lines := jsontext.NewDecoder(r)
	first, err := readHeader(lines)
	if err != nil {
		return nil, err
	}
	backup := &Backup{KeyID: first.KeyID}
	for {
		var line struct {
			Entry
			trailer
		}
		err := json.UnmarshalDecode(lines, &line)
		n := len(backup.Entries)
		switch {
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			return nil, fmt.Errorf("the export is cut short at record %d", n+1)
		case err == nil && line.Records != nil:
			_, err := lines.ReadToken()
			if *line.Records != n || !errors.Is(err, io.EOF) {
				return nil, fmt.Errorf("the export should end after %d records, but does not; import one unedited export at a time", *line.Records)
			}
			return backup, nil
		case err != nil || line.Broker == "" || line.Instance == "" || line.Key != store.NewKey(line.Broker, line.Instance) || !line.Record.Valid():
			return nil, fmt.Errorf("record %d of the export is damaged", n+1)
		}
		backup.Entries = append(backup.Entries, line.Entry)
	}
}
