package main

import (
	"cmp"
	"context"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"example.com/muster/internal/display"
	"example.com/muster/workflows"
)

// cloudFlags are salt-cloud's own, which starter takes at its top level.
type cloudFlags struct {
	selection
	yes, parallel, hard, noDeploy, noColor bool
	maxDestroy                             *int

	// These say what is to be done. With none of them, -m or -p creates.
	destroy, query, fullQuery, selectQuery, listProviders, versions bool
	action, function, bootstrap, listProfiles, listImages           string
}

// verbs are the flags of which at most one may be given.
func verbs() []string {
	return []string{"destroy", "action", "function", "bootstrap", "query", "full-query", "select-query", "list-providers", "list-profiles", "list-images", "versions-report"}
}

// asks reports whether salt-cloud would ask first, but for -y.
func (f cloudFlags) asks() bool {
	return f.destroy || f.action != "" || f.mapFile != "" && !f.query && !f.fullQuery && !f.selectQuery
}

func (a *app) addCloudFlags(root *cobra.Command) {
	f := &a.cloud
	flags := root.Flags()
	flags.StringVarP(&f.mapFile, "map", "m", "", "create the machines of a map `file`, or select them for -d, -a or a query")
	flags.StringVarP(&f.profile, "profile", "p", "", "create the named machines from a `profile`")
	flags.BoolVarP(&f.parallel, "parallel", "P", false, "work on pool_size machines at once, or on all, rather than on one")
	flags.BoolVarP(&f.hard, "hard", "H", false, "with -m, also destroy our machines that have left the map")
	flags.BoolVar(&f.noDeploy, "no-deploy", false, "create VMs without a minion")
	addMaxDestroy(root, &f.maxDestroy)
	addYes(root, &f.yes)
	flags.BoolVarP(&f.destroy, "destroy", "d", false, "destroy the named machines, or those of -m")
	flags.StringVarP(&f.action, "action", "a", "", "`start`, stop or reboot the named machines, or those of -m")
	flags.StringVarP(&f.function, "function", "f", "", "run a driver's listing `function` on the provider named next")
	flags.StringVarP(&f.bootstrap, "bootstrap", "b", "", "make a minion of the machine at `HOST`; then [ID] [KEY=VALUE...]")
	flags.BoolVarP(&f.query, "query", "Q", false, "list the VMs on every provider")
	flags.BoolVarP(&f.fullQuery, "full-query", "F", false, "as -Q, with every field")
	flags.BoolVarP(&f.selectQuery, "select-query", "S", false, "as -Q, with the fields in query.selection")
	flags.BoolVar(&f.listProviders, "list-providers", false, "list the providers")
	flags.StringVar(&f.listProfiles, "list-profiles", "", "list the profiles of a `provider`, or of all")
	flags.StringVar(&f.listImages, "list-images", "", "list the templates of a `provider`, or of all")
	flags.BoolVarP(&f.versions, "versions-report", "V", false, "print the version, with those of Go and Temporal")
	flags.BoolVar(&f.noColor, "no-color", false, "show progress without colour (NO_COLOR)")
	a.completeProfiles(root)
	completeWords(root, "action", "start", "stop", "reboot")
	addOtherCloudFlags(root)
}

// speaksSaltCloud reports whether a flag that says what to do comes before the
// first word of args. That word is then a name, even if a subcommand has it too.
func speaksSaltCloud(args []string) bool {
	// A root of its own keeps this look from setting anything.
	root := new(app).rootCommand()
	root.InitDefaultHelpFlag()
	flags := root.Flags()
	flags.AddFlagSet(root.PersistentFlags())
	flags.SetInterspersed(false)
	flags.SetOutput(io.Discard)
	_ = flags.Parse(args) // cobra reports what is wrong
	return flags.Changed("map") || flags.Changed("profile") || slices.ContainsFunc(verbs(), flags.Changed) ||
		slices.ContainsFunc(otherCloudFlags(), func(other otherFlag) bool { return other.refused && flags.Changed(other.name) })
}

// saltCloud does what salt-cloud would with the top level's flags.
func (a *app) saltCloud(command *cobra.Command, args []string) error {
	ctx := command.Context()
	f := a.cloud
	if err := judgeOtherCloudFlags(command.Flags()); err != nil {
		return err
	}
	verb, err := f.verb(command.Flags())
	if err != nil {
		return err
	}
	if f.noColor {
		if err := os.Setenv("NO_COLOR", "1"); err != nil {
			return err
		}
	}
	switch verb {
	case "versions-report":
		return a.versionCommand().RunE(command, nil)
	case "destroy":
		return a.cloudDestroy(ctx, args)
	case "action":
		return a.cloudAction(ctx, args)
	case "function":
		return a.cloudFunction(ctx, args)
	case "bootstrap":
		return a.cloudBootstrap(ctx, args)
	case "query":
		return a.cloudQuery(ctx, briefView, args)
	case "full-query":
		return a.cloudQuery(ctx, fullView, args)
	case "select-query":
		return a.cloudQuery(ctx, selectedView, args)
	case "":
		if f.given() {
			return a.cloudCreate(ctx, args)
		}
		return a.nothingAsked(command, args)
	}
	if len(args) > 0 {
		return badInputf("--%s takes no names, but %q follows", verb, args[0])
	}
	switch verb {
	case "list-providers":
		return a.listProviders(ctx)
	case "list-profiles":
		return a.listProfiles(ctx, f.listProfiles)
	}
	return a.queryProviders(ctx, imageView, f.listImages, nil)
}

// verb returns the one of verbs that was given, or "".
func (f cloudFlags) verb(flags *pflag.FlagSet) (string, error) {
	// A script's unset variable must not turn one command into another.
	for _, name := range append(verbs(), "map", "profile") {
		if flags.Changed(name) && flags.Lookup(name).Value.String() == "" {
			return "", badInputf("--%s needs a value", name)
		}
	}
	given := slices.DeleteFunc(verbs(), func(name string) bool {
		flag := flags.Lookup(name)
		return flag.Value.String() == flag.DefValue
	})
	switch {
	case len(given) > 1:
		return "", badInputf("give only one of --%s", strings.Join(given, " and --"))
	case f.hard && (len(given) > 0 || f.mapFile == ""):
		return "", badInputf("-H goes only with creating a map: -m MAP -H")
	case f.maxDestroy != nil && !f.hard:
		return "", badInputf("--max-destroy goes only with -H")
	case len(given) == 0:
		return "", nil
	}
	return given[0], nil
}

func (a *app) nothingAsked(command *cobra.Command, args []string) error {
	if len(args) == 0 && command.Flags().NFlag() == 0 {
		return command.Help()
	}
	a.parsed = false // so that the error points at the help
	if len(args) == 0 {
		return badInputf("nothing was asked for: give a command, or one of -m, -p, -d, -a and -Q")
	}
	hint := ""
	if near := command.SuggestionsFor(args[0]); len(near) > 0 {
		hint = " (did you mean " + near[0] + "?)"
	}
	return badInputf("unknown command %q%s; as a machine's name it needs -p, -m, -d or -a", args[0], hint)
}

// window is how many machines are at work at once: one, as in salt-cloud, but for -P.
func (a *app) window(ctx context.Context) (int, error) {
	if !a.cloud.parallel {
		return 1, nil
	}
	catalog, err := a.catalog(ctx)
	return min(cmp.Or(catalog.PoolSize, workflows.MaxParallel), workflows.MaxParallel), err
}

func (a *app) cloudCreate(ctx context.Context, names []string) error {
	parallel, err := a.window(ctx)
	if err != nil {
		return err
	}
	f := a.cloud
	a.shape = creationShape
	return a.up(ctx, upFlags{
		selection: f.selection, yes: f.yes, parallel: parallel, noDeploy: f.noDeploy, hard: f.hard, maxDestroy: f.maxDestroy,
	}, names)
}

func (a *app) cloudDestroy(ctx context.Context, names []string) error {
	parallel, err := a.window(ctx)
	if err != nil {
		return err
	}
	a.shape = actionShape
	return a.destroy(ctx, destroyFlags{selection: a.cloud.selection, yes: a.cloud.yes, parallel: parallel}, names)
}

// writeTree writes what has no text form of Muster's own, by default as salt-cloud does.
func (a *app) writeTree(document any) error {
	if a.format == display.Text {
		a.format = nestedFormat
	}
	return a.write(document, nil)
}
