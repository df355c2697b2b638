package main

import (
	"errors"
	"strconv"

	"github.com/spf13/cobra"

	"example.com/muster/internal/cloudconfig"
	"example.com/muster/workflows"
)

// This file has the flags that several commands share.

func addYes(command *cobra.Command, yes *bool) {
	command.Flags().BoolVarP(yes, "assume-yes", "y", false, "do not ask first")
}

// addIgnoredYes is for a command that never asks, since scripts pass -y to every command.
func addIgnoredYes(command *cobra.Command) { addYes(command, new(bool)) }

func addParallel(command *cobra.Command, parallel *int) {
	command.Flags().IntVar(parallel, "parallel", workflows.DefaultParallel, "work on at most `N` machines at once")
}

func addMaxFailures(command *cobra.Command, most *int) {
	command.Flags().IntVar(most, "max-failures", 0, "start no more machines once `N` have failed (0 for no limit)")
}

func addReplaceKey(command *cobra.Command, replace *bool) {
	command.Flags().BoolVar(replace, "replace-key", false, "remove another key that holds a named machine's id, unless a minion answers to it")
}

func addNoDeploy(command *cobra.Command, noDeploy *bool) {
	command.Flags().BoolVar(noDeploy, "no-deploy", false, "only clone and power on, as with deploy: False")
}

func addHard(command *cobra.Command, hard *bool) {
	command.Flags().BoolVarP(hard, "hard", "H", false, "also destroy our machines that came from this map and are no longer in it (needs enable_hard_maps)")
}

// addMaxDestroy leaves *most nil unless the flag is given.
func addMaxDestroy(command *cobra.Command, most **int) {
	const usage = "refuse -H if it would destroy more than `N` machines (default 5, or half of the map's machines if that is less)"
	command.Flags().Func("max-destroy", usage, func(text string) error {
		n, err := strconv.Atoi(text)
		if err != nil || n < 0 {
			return errors.New("it must be a whole number, 0 or more")
		}
		*most = &n
		return nil
	})
}

func addListen(command *cobra.Command, listen *string) {
	command.Flags().StringVar(listen, "listen", "127.0.0.1:0", "the UI's `host:port`; port 0 takes a free one")
}

// The functions below use cobra.CheckErr. Registering a completion fails only for a flag
// that does not exist, which is a bug that any run of the binary shows.

func completeWords(command *cobra.Command, flag string, words ...string) {
	cobra.CheckErr(command.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)))
}

func completeFolders(command *cobra.Command, flags ...string) {
	for _, flag := range flags {
		cobra.CheckErr(command.MarkPersistentFlagDirname(flag))
	}
}

func completeProfiles(command *cobra.Command, s *site) {
	cobra.CheckErr(command.RegisterFlagCompletionFunc("profile", func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		config, err := cloudconfig.Load(s.ConfigDir)
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return config.Profiles(), cobra.ShellCompDirectiveNoFileComp
	}))
}
