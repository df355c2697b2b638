package main

import (
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.com/muster/internal/badinput"
)

// logLevel is the value of -l, one of logLevels.
type logLevel string

// logLevels returns Salt's levels, from the most verbose to the least.
func logLevels() []string {
	return []string{"all", "garbage", "trace", "debug", "profile", "info", "warning", "error", "critical", "quiet"}
}

func (l *logLevel) addFlag(root *cobra.Command) {
	root.PersistentFlags().StringVarP((*string)(l), "log-level", "l", "warning",
		"a `level` of Salt's; error, critical and quiet hide progress and warnings")
	completeWords(root, "log-level", logLevels()...)
}

// rank is the level's index in logLevels, or -1 if it is unknown.
func (l logLevel) rank() int { return slices.Index(logLevels(), string(l)) }

func (l logLevel) isDebug() bool { return l.rank() <= logLevel("debug").rank() }

// apply decides what goes to stderr. At error and above, that is only the error which ends the
// command, unless the command may ask a question. Debug and below add which folders it uses.
func (l logLevel) apply(s *site, mayAsk bool) error {
	switch {
	case l.rank() < 0:
		return badinput.Errorf("-l must be one of %s, not %q", strings.Join(logLevels(), ", "), string(l))
	case l.isDebug():
		temporal := "is external"
		if dir, err := s.StateFolder(); err == nil && !s.Remote() {
			temporal = "keeps its state and its log in " + dir
		}
		fmt.Fprintf(os.Stderr, "debug: the configuration folder is %s, and Temporal %s\n", s.ConfigDir, temporal)
	case l.rank() >= logLevel("error").rank() && !mayAsk:
		nowhere, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		// Replacing os.Stderr silences every command's progress and warnings.
		os.Stderr = nowhere
	}
	return nil
}

// slogLevel returns the lowest level of the log lines that are written.
func (l logLevel) slogLevel() slog.Level {
	if l.isDebug() {
		return slog.LevelDebug
	}
	return slog.LevelInfo
}
