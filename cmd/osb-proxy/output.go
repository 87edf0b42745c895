package main

import (
	"bufio"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/rivo/uniseg"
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
	*f = outputFormat(value)
	if *f != textOutput && *f != jsonOutput {
		return errors.New("use text or json")
	}
	return nil
}

func wantsJSON(cmd *cobra.Command) bool {
	return cmd.Flag("output").Value.String() == string(jsonOutput)
}

// emit prints a command's result: as JSON, or through printText.
func emit[T any](cmd *cobra.Command, result T, printText func(*page)) error {
	p := page{bufio.NewWriterSize(cmd.OutOrStdout(), 64<<10)}
	if !wantsJSON(cmd) {
		printText(&p)
		return p.out.Flush()
	}
	encoder := jsontext.NewEncoder(p.out, jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true))
	if err := json.MarshalEncode(encoder, result); err != nil {
		return err
	}
	return p.out.Flush()
}

// verdict turns a result that has been printed into an exit status.
func verdict(ok bool, err error) error {
	if err == nil && !ok {
		return exitError{status: exitFailed}
	}
	return err
}

// page is text for a terminal. Whatever goes onto it stays text, however it was spelt in the input.
type page struct{ out *bufio.Writer }

// write leaves an error for Flush to return.
func (p *page) write(line string) {
	_, _ = p.out.WriteString(line)
	_ = p.out.WriteByte('\n')
}

func (p *page) line(format string, args ...any) { p.write(printable(fmt.Sprintf(format, args...))) }

func (p *page) passedOver(objects int) {
	if objects > 0 {
		p.line("Passed over %s of other kinds.", count(objects, "object"))
	}
}

// table writes aligned columns under a header. No row is longer than the header.
func (p *page) table(header []string, rows [][]string) {
	const gap = 2
	rows = append([][]string{header}, rows...)
	widths := make([][]int, len(rows))
	widest := make([]int, len(header))
	for r, row := range rows {
		for i, cell := range row {
			width := uniseg.StringWidth(printable(cell))
			widths[r] = append(widths[r], width)
			widest[i] = max(widest[i], width)
		}
	}
	for r, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			line.WriteString(printable(cell))
			line.WriteString(strings.Repeat(" ", widest[i]-widths[r][i]+gap))
		}
		p.write(strings.TrimRight(line.String(), " "))
	}
}

// printable escapes control characters, which could rewrite the terminal or forge a line.
func printable(s string) string {
	hidden := func(r rune) bool { return !unicode.IsGraphic(r) }
	if !strings.ContainsFunc(s, hidden) {
		return s
	}
	var escaped strings.Builder
	for _, r := range s {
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
