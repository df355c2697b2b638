package embedded

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"strings"
	"sync"

	"go.temporal.io/server/common/log/tag"
)

const maxLogSize = 8 << 20

// logFile appends to the log that a folder's processes share. When the log is full it is
// renamed, and one older file is kept.
type logFile struct {
	root  *os.Root
	limit int64

	mu   sync.Mutex
	file *os.File
}

func openLogFile(root *os.Root, limit int64) (*logFile, error) {
	l := &logFile{root: root, limit: limit}
	if err := l.open(); err != nil {
		return nil, err
	}
	return l, nil
}

func (l *logFile) open() error {
	file, err := l.root.OpenFile(logName, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err == nil {
		l.file = file
	}
	return err
}

func (l *logFile) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	info, err := l.file.Stat()
	if err == nil && info.Size() >= l.limit {
		err = l.rotate(info)
	}
	if err != nil {
		return 0, err
	}
	return l.file.Write(line)
}

func (l *logFile) rotate(full os.FileInfo) error {
	// Another process may have moved it already.
	if current, err := l.root.Stat(logName); err == nil && os.SameFile(current, full) {
		if err := l.root.Rename(logName, logName+".1"); err != nil {
			return err
		}
	}
	old := l.file
	if err := l.open(); err != nil {
		return err
	}
	return old.Close()
}

func (l *logFile) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.file.Close()
}

// serverLogger logs the server's warnings and errors. It sends a fatal error to a
// channel instead of exiting the process.
type serverLogger struct {
	log   *slog.Logger
	fatal chan<- error
}

func (*serverLogger) Debug(string, ...tag.Tag) {}
func (*serverLogger) Info(string, ...tag.Tag)  {}

func (l *serverLogger) Warn(msg string, tags ...tag.Tag)   { l.write(slog.LevelWarn, msg, tags) }
func (l *serverLogger) Error(msg string, tags ...tag.Tag)  { l.write(slog.LevelError, msg, tags) }
func (l *serverLogger) DPanic(msg string, tags ...tag.Tag) { l.Error(msg, tags...) }
func (l *serverLogger) Panic(msg string, tags ...tag.Tag)  { l.Fatal(msg, tags...) }

// Fatal ends the calling goroutine, since callers count on it not returning.
func (l *serverLogger) Fatal(msg string, tags ...tag.Tag) {
	l.Error(msg, tags...)
	if cause := causeOf(tags); cause != "" {
		msg += ": " + cause
	}
	l.report(errors.New(msg))
	runtime.Goexit()
}

func (l *serverLogger) write(level slog.Level, msg string, tags []tag.Tag) {
	attrs := make([]slog.Attr, len(tags))
	for i, t := range tags {
		attrs[i] = slog.Any(t.Key(), t.Value())
	}
	l.log.LogAttrs(context.Background(), level, msg, attrs...)
	// The server would retry for ever on a database that is damaged or cannot grow.
	for _, lasting := range []error{errCorrupt, errFull, errIO, errReadOnly} {
		if strings.Contains(causeOf(tags), lasting.Error()) {
			l.report(lasting)
		}
	}
}

func (l *serverLogger) report(err error) {
	select {
	case l.fatal <- err:
	default: // the first one is the cause
	}
}

func causeOf(tags []tag.Tag) string {
	for _, t := range tags {
		if t.Key() == "error" {
			return fmt.Sprint(t.Value())
		}
	}
	return ""
}
