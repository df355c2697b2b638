//go:build chaos

package chaos

import (
	"slices"
	"strings"
	"testing"
)

// story is a short sequence of steps that goes wrong if one guard is missing.
type story struct {
	guard string
	// problem is part of what the model must then report.
	problem string
	play    func(o *operator)
}

func TestStories(t *testing.T) {
	t.Parallel()
	for _, st := range stories() {
		t.Run(st.guard, func(t *testing.T) {
			t.Parallel()
			o := newOperator(t, &tally{})
			st.play(o)
			if len(o.found) > 0 {
				t.Error("\n" + o.account())
			}
		})
	}
}

// TestCancelFinishesNoRemoval has no mutant, because the mutant would lose the race only
// now and then.
func TestCancelFinishesNoRemoval(t *testing.T) {
	t.Parallel()
	o := newOperator(t, &tally{})
	web := selection{profile: proxmoxBare, name: o.names[1]}
	o.up(web, upOptions{}, interruption{})
	for _, call := range []string{"config", "DELETE"} {
		o.destroy(web, false, killBefore(call))
		o.cancel(web.name)
	}
	o.destroy(web, false, interruption{})
	if len(o.found) > 0 {
		t.Error("\n" + o.account())
	}
}

// TestTheModelObjectsToAMutant plays each story with a starter that lacks its guard.
func TestTheModelObjectsToAMutant(t *testing.T) {
	t.Parallel()
	for _, st := range sample(newRand(t.Name()), stories()) {
		t.Run(st.guard, func(t *testing.T) {
			t.Parallel()
			o := newOperator(t, &tally{})
			o.useMutant(st.guard)
			st.play(o)
			t.Log("\n" + o.account())
			if !slices.ContainsFunc(o.found, func(problem string) bool { return strings.Contains(problem, st.problem) }) {
				t.Errorf("want the objection %q", st.problem)
			}
		})
	}
}

func stories() []story {
	const (
		minion        = namePrefix + "0"
		web, db, mail = namePrefix + "1", namePrefix + "2", namePrefix + "3"
		wronglyGone   = "was removed, and had to stay"
	)
	var (
		toTheEnd   interruption
		plain      upOptions
		hard       = upOptions{hard: true}
		orDestroy  = upOptions{destroyOnFailure: true}
		prod       = selection{mapPath: prodMap}
		team       = selection{mapPath: teamMap}
		webAlone   = selection{profile: proxmoxBare, name: web}
		beforeHarm = killBefore("destroying")
		afterClone = killAfter("/clone")
	)
	buildProd := func(o *operator, names ...string) {
		o.addToMap(prodMap, proxmoxBare, names...)
		o.up(prod, plain, toTheEnd)
	}
	// The state folder comes back with a Destroy in it that the lease has begun.
	extendAndRestore := func(duration string) func(*operator) {
		return func(o *operator) {
			o.serve()
			o.upWithShortLease(webAlone, dueAtOnce)
			o.backUpFolder()
			o.extend(web, duration)
			o.restoreFolder()
			o.serve()
		}
	}
	return []story{
		{"other-map", wronglyGone, func(o *operator) {
			buildProd(o, web)
			o.addToMap(testMap, proxmoxBare, web)
			o.destroy(selection{mapPath: testMap}, false, toTheEnd)
		}},
		{"own-claim", wronglyGone, func(o *operator) {
			buildProd(o, web, db)
			o.moveToMap(prodMap, teamMap, web)
			o.up(prod, hard, beforeHarm)
			o.backUpFolder()
			o.loseFolder()
			o.adopt(team)
			o.deleteMap(teamMap)
			o.restoreFolder()
			o.resume(true)
		}},
		{"listed-again", wronglyGone, func(o *operator) {
			buildProd(o, web, db)
			o.dropFromMap(prodMap, web)
			o.addToMap(prodMap, vcenterBare, mail)
			o.upHardAndPutBack(prodMap, web, proxmoxBare)
		}},
		{"other-claim", wronglyGone, func(o *operator) {
			buildProd(o, web, db)
			o.moveToMap(prodMap, teamMap, web)
			o.up(team, plain, toTheEnd)
			o.up(prod, hard, toTheEnd)
		}},
		{"other-listing", wronglyGone, func(o *operator) {
			buildProd(o, web, db)
			o.moveToMap(prodMap, testMap, web)
			o.up(prod, hard, toTheEnd)
		}},
		{"missing-map", "is still there, and had to go", func(o *operator) {
			buildProd(o, web)
			o.renameMap(prodMap, teamMap)
			o.destroy(team, false, toTheEnd)
		}},
		{"protection", wronglyGone, func(o *operator) {
			buildProd(o, web)
			o.destroy(prod, false, beforeHarm)
			o.editProfile(proxmoxBare, func(p *profile) { p.preventDestroy = "True" })
			o.resume(true)
		}},
		{"own-profile", wronglyGone, func(o *operator) {
			buildProd(o, web)
			o.editProfile(proxmoxBare, func(p *profile) { p.preventDestroy = "True" })
			o.editProfile(vcenterBare, moveToOtherProvider)
			o.destroy(selection{profile: vcenterBare, name: web}, false, toTheEnd)
		}},
		{"lease-lifted", wronglyGone, extendAndRestore(forever)},
		{"lease-extended", wronglyGone, extendAndRestore(dueLate)},
		{"handed-over", wronglyGone, func(o *operator) {
			o.up(webAlone, orDestroy, afterClone)
			o.backUpFolder()
			o.resume(false)
			o.restoreFolder()
			o.cancel(web)
		}},
		{"earlier-clone", wronglyGone, func(o *operator) {
			o.up(webAlone, plain, afterClone)
			o.loseFolder()
			o.up(webAlone, orDestroy, killBefore("config"))
			o.cancel(web)
		}},
		{"max-destroy", wronglyGone, func(o *operator) {
			buildProd(o, web, db, mail)
			o.dropFromMap(prodMap, db, mail)
			o.up(prod, hard, toTheEnd)
		}},
		{"other-provider", "are both ours", func(o *operator) {
			buildProd(o, web)
			o.editProfile(proxmoxBare, moveToOtherProvider)
			o.up(prod, plain, toTheEnd)
		}},
		{"other-provider-at-clone", "are both ours", func(o *operator) {
			o.up(webAlone, plain, killBefore("creating"))
			o.backUpFolder()
			o.loseFolder()
			o.up(selection{profile: vcenterBare, name: web}, plain, toTheEnd)
			o.restoreFolder()
			o.resume(false)
		}},
		{"deleted-by-hand", "this command removed no VM", func(o *operator) {
			buildProd(o, web)
			o.destroy(prod, false, killBefore("config"))
			o.deleteVM(o.ours(web))
			o.resume(true)
		}},
		{"adopted-key", "was removed without its VM", func(o *operator) {
			s := selection{profile: proxmoxMinion, name: minion}
			o.up(s, plain, toTheEnd)
			o.replicate(o.ours(minion))
			o.destroy(s, false, beforeHarm)
			o.backUpFolder()
			o.loseFolder()
			o.deleteVM(o.ours(minion))
			o.adopt(s)
			o.restoreFolder()
			o.resume(true)
		}},
	}
}
