package config

import (
	"crypto/sha256"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"osb-proxy/internal/textfile"
)

// Inputs remembers what a configuration was read from, so that a change to any of it is noticed.
// It compares content, which survives the symlink swap of a ConfigMap or Secret. The zero value is ready.
type Inputs struct {
	files   map[string][sha256.Size]byte
	path    string
	listing []string
}

// Read returns a file's text, and watches the file even if it cannot be read.
func (in *Inputs) Read(path string) ([]byte, error) {
	if in.files == nil {
		in.files = map[string][sha256.Size]byte{}
	}
	data, err := textfile.Read(path)
	in.files[path] = sha256.Sum256(data)
	return data, err
}

// Changed reports whether loading again would read anything different.
func (in *Inputs) Changed() bool {
	if in.path != "" {
		listing, _ := list(in.path) // What cannot be listed or read counts as empty.
		if !slices.Equal(listing, in.listing) {
			return true
		}
	}
	for path, sum := range in.files {
		data, _ := textfile.Read(path)
		if sha256.Sum256(data) != sum {
			return true
		}
	}
	return false
}

// list returns the broker files at a path. Dot-files, such as a ConfigMap's ..data, are not among them.
func list(path string) ([]string, error) {
	info, err := os.Stat(path)
	if err != nil || !info.IsDir() {
		return []string{path}, err
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	var files []string
	for _, entry := range entries {
		extension := strings.ToLower(filepath.Ext(entry.Name()))
		isYAML := extension == ".yaml" || extension == ".yml"
		if isYAML && !entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") {
			files = append(files, filepath.Join(path, entry.Name()))
		}
	}
	if len(files) == 0 {
		return nil, errors.New("the folder holds no .yaml or .yml file")
	}
	return files, nil
}

// Load reads a broker file, or a folder of them. Its error is Problems; the brokers that come with
// it are those whose own files are sound.
func (in *Inputs) Load(path string) ([]*Broker, error) {
	if err := textfile.CheckName(path); err != nil {
		return nil, Problems{{File: "--config", Message: err.Error()}}
	}
	listing, err := list(path)
	in.path = path
	in.listing = listing
	if err != nil {
		return nil, Problems{{File: path, Message: err.Error()}}
	}

	var brokers []*Broker
	var problems Problems
	names := map[string]string{}
	mounts := map[string]string{}
	for _, name := range listing {
		r := &resolver{report: newReport(name), inputs: in}
		b := r.load()
		if b != nil {
			r.claim(names, "name", b.Name)
			r.claim(mounts, "mount", b.Mount)
		}
		if len(r.problems) == 0 {
			brokers = append(brokers, b)
		}
		slices.SortStableFunc(r.problems, func(a, b Problem) int { return a.Line - b.Line })
		problems = append(problems, r.problems...)
	}
	if len(problems) > 0 {
		return brokers, problems
	}
	return brokers, nil
}

// load returns nil if the file cannot be decoded at all.
func (r *resolver) load() *Broker {
	content, err := r.inputs.Read(r.path)
	if err != nil {
		r.problem("", "%v", err)
		return nil
	}
	r.content = content
	file, err := r.decode(string(content))
	if err != nil {
		problem := Problem{r.path, 1, err.Error()}
		if located, ok := errors.AsType[*lineError](err); ok {
			problem.Line = located.line
		}
		r.problems = append(r.problems, problem)
		return nil
	}
	return r.broker(file)
}

// claim notes a value that no two brokers may share.
func (r *resolver) claim(taken map[string]string, key, value string) {
	if other, ok := taken[value]; ok {
		r.problem(key, "is the same as in %s; give each broker its own", other)
		return
	}
	taken[value] = r.path
}
