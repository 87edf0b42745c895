package main

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/spf13/cobra"
)

// outputFormat is the value of --output.
type outputFormat string

const (
	textOutput outputFormat = "text"
	jsonOutput outputFormat = "json"
)

func (f *outputFormat) String() string { return string(*f) }
func (f *outputFormat) Type() string   { return "format" }

func (f *outputFormat) Set(value string) error {
	if *f = outputFormat(value); *f != textOutput && *f != jsonOutput {
		return errors.New("use text or json")
	}
	return nil
}

// emit prints a command's result: as JSON, or through text.
func emit[T any](cmd *cobra.Command, result T, text func(*page)) error {
	var p page
	if cmd.Flag("output").Value.String() == string(jsonOutput) {
		if err := json.MarshalWrite(&p, result, jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true)); err != nil {
			return err
		}
		p.WriteByte('\n')
	} else {
		text(&p)
	}
	_, err := io.WriteString(cmd.OutOrStdout(), p.String())
	return err
}

// page is text for a terminal. Whatever goes onto it stays text, however it was spelt in the input.
type page struct{ strings.Builder }

func (p *page) line(format string, args ...any) {
	p.WriteString(printable(fmt.Sprintf(format, args...)) + "\n")
}

func (p *page) passedOver(objects int) {
	if objects > 0 {
		p.line("Passed over %s of other kinds.", count(objects, "object"))
	}
}

// table writes aligned columns under a header.
func (p *page) table(header []string, rows [][]string) {
	t := table.NewWriter()
	t.Style().Options = table.OptionsNoBordersAndSeparators
	t.Style().Box.PaddingLeft, t.Style().Box.PaddingRight = "", "  "
	t.SuppressTrailingSpaces()
	for _, cells := range append([][]string{header}, rows...) {
		row := make(table.Row, len(cells))
		for i, cell := range cells {
			row[i] = printable(cell)
		}
		t.AppendRow(row)
	}
	p.WriteString(t.Render() + "\n")
}

// printable escapes control characters, which could rewrite the terminal or forge a line.
func printable(text string) string {
	hidden := func(r rune) bool { return !unicode.IsGraphic(r) }
	if !strings.ContainsFunc(text, hidden) {
		return text
	}
	var escaped strings.Builder
	for _, r := range text {
		if hidden(r) {
			// JSON's spelling, so that the patch in a printed command keeps its meaning.
			for _, unit := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(&escaped, `\u%04x`, unit)
			}
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.String()
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
