package trust

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/bridle/bridle/internal/test/seeded"
)

func TestASearchFindsTheWordsThatTheIndexHas(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"a", "ab", "1", "é", " ", "\n", "\u00a0", "(", ".", "“", "\xff"})
	text := func(t *rapid.T, most int) string {
		return strings.Join(rapid.SliceOfN(pieces, 1, most).Draw(t, "text"), "")
	}
	seeded.Check(t, 5000, func(t *rapid.T) {
		messages, word := []string{text(t, 12), text(t, 12)}, text(t, 3)
		searching, indexing := said{messages: messages}, said{messages: messages, searches: fewSearches}
		if got, want := searching.hasWord(word), indexing.hasWord(word); got != want {
			t.Fatalf("%q in %q: the search says %t, and the index %t", word, messages, got, want)
		}
	})
}

func BenchmarkAPhraseThatRepeatsItself(b *testing.B) {
	message, phrase := strings.Repeat("ab ", 1<<16), strings.Repeat("b a", 1<<15)
	for b.Loop() {
		if s := (said{messages: []string{message}}); s.has(phrase, "") {
			b.Fatal("it is found")
		}
	}
}
