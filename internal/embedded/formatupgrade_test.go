package embedded

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/muster/workflows"
)

func TestTheFolderFormatRisesWithTheWorkflowFormat(t *testing.T) {
	if folderFormat < workflows.Format {
		t.Errorf("an older Muster could open a folder of format %d, and misread its runs of format %d", folderFormat, workflows.Format)
	}
}

func TestAnOlderFolderIsUpgradedOnlyOnceNobodyUsesIt(t *testing.T) {
	t.Parallel()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir := filepath.Join(t.TempDir(), "state")
	older, err := openFolder(t.Context(), dir, nil)
	check(err)
	defer older.close()
	if !older.stamp.Upgraded.IsZero() {
		t.Error("a new folder counts as upgraded")
	}
	older.stamp.Format = 1
	check(older.writeJSON(stampName, older.stamp))
	locked, err := os.Stat(older.join(stampName))
	check(err)
	user, err := register(older.root)
	check(err)

	if _, err := openFolder(t.Context(), dir, nil); err == nil || !strings.Contains(err.Error(), "an older Muster is using it") {
		t.Fatalf("got %v", err)
	}
	if stamp, _ := readStamp(older.root); stamp.Format != 1 {
		t.Errorf("the refused folder has format %d", stamp.Format)
	}

	check(user.close())
	raised, err := openFolder(t.Context(), dir, nil)
	check(err)
	defer raised.close()
	stamp, err := readStamp(raised.root)
	check(err)
	if stamp.Format != folderFormat || stamp.Upgraded.IsZero() || stamp.ID != older.stamp.ID {
		t.Errorf("got %+v", stamp)
	}
	if now, _ := os.Stat(raised.join(stampName)); !os.SameFile(locked, now) {
		t.Error("the file that carries the owner's lock was replaced")
	}
}
