package seal

import (
	"bytes"
	"errors"
	"testing"

	"example.com/muster/machine"
)

func TestOnlyAWorkerWithTheSecretOpensAndOnlyForThatMachine(t *testing.T) {
	var first, second Keyring
	key, err := first.Offer("shared")
	if err != nil {
		t.Fatal(err)
	}
	web := machine.Request{Profile: "linux", Name: "web"}
	text := []byte(`{"grains":{"dsn":"hunter2"}}`)
	sealed, err := Seal(key, web, text)
	if err != nil || bytes.Contains(sealed.Ciphertext, []byte("hunter2")) {
		t.Fatalf("sealed as %q, %v", sealed, err)
	}

	if err := second.Learn("another", key); err != nil {
		t.Fatal(err)
	}
	if _, err := second.Open(*sealed, web); !errors.Is(err, ErrNoKey) {
		t.Errorf("with another secret: %v, want ErrNoKey", err)
	}
	if err := second.Learn("shared", key); err != nil {
		t.Fatal(err)
	}
	if opened, err := second.Open(*sealed, web); err != nil || !bytes.Equal(opened, text) {
		t.Errorf("with the secret: %q, %v", opened, err)
	}
	if opened, err := second.Open(*sealed, machine.Request{Profile: "linux", Name: "db"}); err == nil {
		t.Errorf("another machine was given %q", opened)
	}
}
