package saltyaml

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/text/encoding/unicode"

	"example.com/muster/machine"
)

func parse(t *testing.T, text string) *Node {
	t.Helper()
	root, err := Parse("f", text)
	if err != nil {
		t.Fatal(err)
	}
	return root
}

const awkward = `pin: 00123456
mac: 44:44:44:44:44:41
version: 3006.10
quoted: '3006.10'
flag: yes
letter: y
word: "no"
nothing: ~
80: http
text: "quo'te \" $ & <é>\n"
base: &base {a: 1, b: [x, {c: d}, [e], []]}
merged:
  a: 2
  <<: *base
`

func TestValuesKeepTheirTextAndType(t *testing.T) {
	root := parse(t, awkward)
	list := []any{"x", map[string]any{"c": "d"}, []any{"e"}, []any{}}
	want := map[string]any{
		"pin": "00123456", "mac": "44:44:44:44:44:41", "version": "3006.10", "quoted": "3006.10", "flag": true,
		"letter": "y", "word": "no", "nothing": nil, "80": "http", "text": "quo'te \" $ & <é>\n",
		"base": map[string]any{"a": 1, "b": list}, "merged": map[string]any{"a": 2, "b": list},
	}
	if diff := cmp.Diff(want, root.Value()); diff != "" {
		t.Error(diff)
	}
	for _, line := range []string{"pin: 00123456", "version: 3006.10", `quoted: "3006.10"`, "flag: yes", `word: "no"`, "80: http"} {
		if !strings.Contains(root.YAML(), line+"\n") {
			t.Errorf("no line %q in:\n%s", line, root.YAML())
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "a: é\nb: |\n  one\n  two\n"
	utf16 := func(order unicode.Endianness, bom unicode.BOMPolicy) string {
		text, err := unicode.UTF16(order, bom).NewEncoder().String(strings.ReplaceAll(clean, "\n", "\r\n"))
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	for name, text := range map[string]string{
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":              strings.ReplaceAll(clean, "\n", "\r"),
		"BOM":             "\ufeff" + clean,
		"joined with cat": "\ufeffa: é\n\ufeffb: |\n  one\n  two\n",
		"markers":         "---\n" + clean + "---\n",
		"UTF-16LE":        utf16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE":        utf16(unicode.BigEndian, unicode.UseBOM),
		"UTF-16, no BOM":  utf16(unicode.LittleEndian, unicode.IgnoreBOM),
	} {
		path := filepath.Join(t.TempDir(), "f")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		root, err := ReadFile(path)
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if diff := cmp.Diff(map[string]any{"a": "é", "b": "one\ntwo\n"}, root.Value()); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
	if _, err := decode("f", []byte("a: b\nc: caf\xe9\n")); err == nil || !strings.HasPrefix(err.Error(), "f:2: ") {
		t.Errorf("Windows-1252 gave %v", err)
	}
}

func TestOversizedFileIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "f")
	if err := os.WriteFile(path, make([]byte, MaxFileSize+1), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := ReadFile(path); err == nil || !strings.Contains(err.Error(), "16 MiB") {
		t.Errorf("got %v", err)
	}
}

func TestErrorsNameTheLineAndQuoteNoValue(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 30; i++ {
		bomb += fmt.Sprintf("a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	for _, test := range []struct{ text, line, want string }{
		{"a: 1\npassword: *hunter2\n", "2", "no known anchor"},
		{"a: 1\npassword: !hunter2\n", "2", "YAML tag"},
		{"a: 1\npassword: @hunter2\n", "2", "in quotes"},
		{"a: 1\npassword: \"hunter2\nb: 1\n", "2", "invalid YAML"},
		{"password: \"hunter2\\q\"\n", "1", "single quotes"},
		{"password: {hunter2}\n", "1", "is a mapping"},
		{"a: {password: x,hunter2}\n", "1", "comma"},
		{"a: {password:hunter2}\n", "1", "space is missing"},
		{"a:\n  b:\u00a0hunter2\n  c: d\n", "2", "no-break"},
		{"password: {{ hunter2 }}\n", "1", "Jinja"},
		{"a: 1\n{% if hunter2 %}\n", "2", "Jinja"},
		{"p:\n  a: 1\n  b: 2\n  c: 3\n password: hunter2\nq: 1\n", "5", "indentation"},
		{"p:\n\tpassword: hunter2\n", "2", "tab"},
		{"p:\n\u00a0\u00a0password: hunter2\n", "2", "no-break"},
		{"password: hunter2\na: 1\npassword: hunter2\n", "3", "also on line 1"},
		{"p:\n  a: 1\n  password:\u00a0hunter2\n", "3", "no-break"},
		{"```yaml\na: 1\n```\n", "1", "code fence"},
		{"a: 1\n---\npassword: hunter2\n", "3", "second document"},
		{"a: &a [*a]\n", "1", "part of"},
		{"a: {<<: hunter2}\n", "1", "takes a mapping"},
		{strings.Repeat("[", 100) + strings.Repeat("]", 100), "1", "64 levels"},
		{strings.Repeat("[", 20000), "1", "64 levels"},
		{bomb, "7", "aliases written out"},
	} {
		_, err := Parse("f", test.text)
		if got := fmt.Sprint(err); !strings.HasPrefix(got, "f:"+test.line+": ") || !strings.Contains(got, test.want) || strings.Contains(got, "hunter2") {
			t.Errorf("%.50q: got %q, want line %s and %q", test.text, got, test.line, test.want)
		}
	}
}

func TestConceal(t *testing.T) {
	root := parse(t, `token-server:
  shared: &p hunter2
  win_password: *p
  win_pasword: hunter2
  mysql.pass: hunter2
  secrets: {db: [hunter2], verify: True}
  proxy: http://me:hunter2@example.com
  password: yes
  use_token: no
  token_expire: 60
  bypass: cache
`)
	concealed := Conceal(root, machine.SecretRef{File: "f"}, 1)
	want := map[string]any{
		"shared": Mask, "win_password": Mask, "win_pasword": Mask, "mysql.pass": Mask, "proxy": Mask, "password": Mask,
		"secrets": map[string]any{"db": []any{Mask}, "verify": true}, "use_token": false, "token_expire": 60, "bypass": "cache",
	}
	if diff := cmp.Diff(want, concealed.Get("token-server").Value()); diff != "" {
		t.Error(diff)
	}
}

// FuzzRoundTrip checks that whatever parses survives JSON and YAML unchanged,
// and that each secret can be found again from its reference.
func FuzzRoundTrip(f *testing.F) {
	f.Add(awkward)
	f.Add("p:\n- a: {password: x}\n- {url: u, token: y}\n- [{secret: z}]\n")
	f.Add("'<<': {'': '', yes: 'null', '1': 1_0}\n")
	same := cmp.Options{cmp.AllowUnexported(Node{}), cmpopts.IgnoreTypes(Position{}), cmpopts.EquateEmpty()}
	f.Fuzz(func(t *testing.T, text string) {
		root, err := Parse("f", text)
		if err != nil || len(root.Fields) == 0 || len(text) > 500 || strings.Contains(text, typedValue) {
			return
		}
		if again, err := FromJSON(root.JSON()); err != nil || !cmp.Equal(root, again, same) {
			t.Errorf("JSON %s: %v", root.JSON(), err)
		}
		if again, err := Parse("f", root.YAML()); err != nil || !cmp.Equal(root, again, same) {
			t.Errorf("YAML %s: %v", root.YAML(), err)
		}
		for _, secret := range Conceal(root, machine.SecretRef{File: "f"}, 0).Secrets() {
			if found := root.Find(secret.Ref.Key); found == nil || found != root.Find(secret.Path) {
				t.Errorf("%q does not lead to %q", secret.Ref.Key, secret.Path)
			}
		}
	})
}
