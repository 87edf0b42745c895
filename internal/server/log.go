package server

import (
	"io"
	"sync"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// NewLog returns a JSON logger that, unlike zap's production preset, samples nothing. Sync it before exiting.
func NewLog(w io.Writer) *zap.Logger {
	encoding := zap.NewProductionEncoderConfig()
	encoding.EncodeTime = zapcore.RFC3339NanoTimeEncoder
	encoding.EncodeDuration = zapcore.StringDurationEncoder
	return zap.New(zapcore.NewCore(zapcore.NewJSONEncoder(encoding), &burstWriter{out: w}, zap.InfoLevel))
}

const (
	burstWindow = 20 * time.Millisecond
	// burstLines may be written one by one in a window. Any more wait for its end, or for burstBytes.
	burstLines = 8
	burstBytes = 64 << 10
)

// burstWriter writes each line at once until lines come faster than 400 a second, and
// only then gathers them. zap's own buffer would hold every line back, and lose it in a crash.
type burstWriter struct {
	mu      sync.Mutex
	out     io.Writer
	lines   int // In this window.
	waiting []byte
}

func (w *burstWriter) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lines++
	if w.lines == 1 {
		time.AfterFunc(burstWindow, w.endWindow)
	}
	w.waiting = append(w.waiting, line...)
	if w.lines > burstLines && len(w.waiting) < burstBytes {
		return len(line), nil
	}
	return len(line), w.flush()
}

func (w *burstWriter) endWindow() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lines = 0
	_ = w.flush() // There is nowhere to report that the log fails.
}

func (w *burstWriter) Sync() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.flush()
}

func (w *burstWriter) flush() (err error) {
	if len(w.waiting) > 0 {
		_, err = w.out.Write(w.waiting)
		w.waiting = w.waiting[:0]
	}
	return err
}
