package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"osb-proxy/internal/admin"
	"osb-proxy/internal/store"
	"osb-proxy/internal/textfile"
)

func newExport(f *storeFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "export [FILE]",
		Short: "Write all records and decisions as JSON lines",
		Long: `Write all records and their decisions to FILE or standard output, as a backup or to move them
to another store. The export holds no value and not the fingerprint key: back that up separately
with "instances key", because the records are of no use without it.`,
		Example: `  osb-proxy instances export backup.jsonl
  osb-proxy instances export | osb-proxy instances import - --postgres-url "$URL" --key-file data/fingerprint.key`,
		Args: arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return f.use(cmd.Context(), func(records admin.Records, about admin.Info) error {
				if len(args) == 0 || args[0] == "-" {
					_, err := export(cmd, records, about, cmd.OutOrStdout())
					return err
				}
				return exportToFile(cmd, records, about, args[0])
			})
		},
	}
}

func export(cmd *cobra.Command, records admin.Records, about admin.Info, w io.Writer) (int, error) {
	n, damaged, err := admin.Export(cmd.Context(), records, about.KeyID, w)
	for _, key := range damaged {
		cmd.PrintErrln(printable(fmt.Sprintf("osb-proxy: left out the damaged record of %s/%s", key.Broker, key.Instance)))
	}
	return n, err
}

// exportToFile leaves the last backup as it was if the export fails.
func exportToFile(cmd *cobra.Command, records admin.Records, about admin.Info, path string) error {
	if err := textfile.CheckName(path); err != nil {
		return err
	}
	if !replaceable(path) {
		return fmt.Errorf("%s exists and is not an earlier export; choose another name, or leave it out for standard output", path)
	}
	file, err := renameio.NewPendingFile(path, renameio.WithPermissions(0o600))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	n, err := export(cmd, records, about, file)
	if err != nil {
		return err
	}
	if err := file.CloseAtomicallyReplace(); err != nil {
		return err
	}
	return emit(cmd, map[string]int{"exported": n}, func(p *page) { p.line("Exported %s. Keep the fingerprint key too.", count(n, "record")) })
}

// replaceable keeps an export from taking the place of anything else, such as the store or its key.
func replaceable(path string) bool {
	info, err := os.Stat(path)
	if err != nil {
		return true // Creating it will say if there is a problem.
	}
	return info.Mode().IsRegular() && (info.Size() == 0 || readInput(path, admin.CheckHeader) == nil)
}

type importSummary struct {
	Imported int `json:"imported"`
	Kept     int `json:"kept"`
}

var errOtherKey = errors.New("the export was made with another fingerprint key, so every value would look changed: " +
	"import into a new store, with the source's " + store.KeyFileName + " copied into its data folder or passed as --key-file")

func newImport(f *storeFlags) *cobra.Command {
	var overwrite bool
	cmd := &cobra.Command{
		Use:   "import [FILE|-]",
		Short: "Read an export into a store",
		Long: `Read an export into a store that has the same fingerprint key. The export is checked to its end
before anything is written. Records that the store already has stay, unless you pass --overwrite.`,
		Example: `  osb-proxy instances import backup.jsonl --data-dir restored --key-file fingerprint.key`,
		Args:    arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			o, err := f.options()
			if err != nil {
				return err
			}
			var backup *admin.Backup
			err = readInput(append(args, "-")[0], func(r io.Reader) (err error) {
				backup, err = admin.ReadBackup(r)
				return err
			})
			if err != nil {
				return err
			}
			// Opening a new store binds it to a key, so the wrong one has to be caught first.
			id, err := o.KeyID()
			if id != backup.KeyID && !admin.Exists(cmd.Context(), o) {
				return cmp.Or(err, errOtherKey)
			}
			return withRecords(cmd.Context(), o, func(records admin.Records, about admin.Info) error {
				if about.KeyID != backup.KeyID {
					return errOtherKey
				}
				return restore(cmd, records, backup, overwrite)
			})
		},
	}
	cmd.Flags().BoolVar(&overwrite, "overwrite", false, "replace records that the store already has")
	return cmd
}

func restore(cmd *cobra.Command, records admin.Records, backup *admin.Backup, overwrite bool) error {
	results, err := inBatches(cmd.Context(), records, backup.Entries, func(batch []admin.Entry) admin.Request {
		return admin.Request{Import: batch, Overwrite: overwrite}
	})
	if err != nil {
		return err
	}
	var summary importSummary
	for _, result := range results {
		if result.Changed {
			summary.Imported++
		} else {
			summary.Kept++
		}
	}
	return emit(cmd, summary, func(p *page) {
		p.line("Imported %s; kept %d that the store already had.", count(summary.Imported, "record"), summary.Kept)
	})
}

func newKey(f *storeFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "key",
		Short: "Print the fingerprint key, to back it up",
		Long: `Print the fingerprint key, without which an export is of no use. Whoever has both can test
guesses at parameter values, so keep them apart.`,
		Example: `  osb-proxy instances key > fingerprint.key
  kubectl -n osb-proxy exec deploy/osb-proxy -- osb-proxy instances key > fingerprint.key`,
		Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			o, err := f.options()
			if err != nil {
				return err
			}
			key, err := o.ExportKey()
			if err != nil {
				return err
			}
			_, err = io.WriteString(cmd.OutOrStdout(), key)
			return err
		},
	}
}
