package policy

import (
	"iter"
	"maps"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/internal/cedarx"
	"github.com/bridle/bridle/internal/suggest"
)

// strayActions warns of a bound's action that appears nowhere else, but nearly
// matches one that a policy names. It needs no declared tools.
func (c *boundChecker) strayActions() {
	var strays []cedar.EntityUID
	for _, b := range c.dir.Bounds {
		for _, id := range b.Actions {
			if c.covered[id] == nil && c.nearest[id] == "" && !c.named()[id] {
				strays = append(strays, actionUID(id))
			}
		}
	}
	near := nearMisses(strays, func(yield func(cedar.EntityUID) bool) {
		for id := range c.named() {
			if !yield(actionUID(id)) {
				return
			}
		}
	})
	for _, b := range c.dir.Bounds {
		for _, id := range b.Actions {
			if meant, ok := near[actionUID(id)]; ok {
				c.report(grantSite(b), true, "is for the action %.80s, which no policy names (did you mean %.80s?)", id, string(meant.ID))
			}
		}
	}
}

// A granteeMention is an entity as grants.yaml names it.
type granteeMention struct {
	uid cedar.EntityUID
	at  boundSite
	// role is asHolder, asMember or asGroup.
	role string
}

// The roles of a mention, worded to read on from its title.
const asHolder, asMember, asGroup = "is for", "is of", "is in"

// strayEntities warns of a holder, member or group that appears nowhere else,
// but nearly matches an entity or a type that does. It is no error, since an
// application may supply entities that no file lists.
func (c *boundChecker) strayEntities() {
	var mentions []granteeMention
	for _, b := range c.dir.Bounds {
		mentions = append(mentions, granteeMention{b.To, grantSite(b), asHolder})
	}
	for _, m := range c.dir.Memberships {
		at := boundSite{title: "a membership", file: m.File, line: m.Line}
		mentions = append(mentions, granteeMention{m.Member, at, asMember}, granteeMention{m.In, at, asGroup})
	}
	if mentions == nil {
		return
	}
	known, knownTypes := c.dir.knownEntities()
	// A slip may be pasted many times, so only a mention in another role confirms one.
	roles := map[cedar.EntityUID]string{}
	for _, m := range mentions {
		if role, ok := roles[m.uid]; ok && role != m.role {
			known[m.uid] = true
		}
		roles[m.uid] = m.role
	}
	var strays, strayTypes []cedar.EntityUID
	for _, m := range mentions {
		if !known[m.uid] {
			strays = append(strays, m.uid)
		}
		if !knownTypes[typeAsUID(m.uid.Type)] {
			strayTypes = append(strayTypes, typeAsUID(m.uid.Type))
		}
	}
	near, nearTypes := nearMisses(strays, maps.Keys(known)), nearMisses(strayTypes, maps.Keys(knownTypes))
	// A holder may exist only here, as the member or the group of a membership.
	var holders, holderTypes []cedar.EntityUID
	joined, joinedTypes := map[cedar.EntityUID]bool{}, map[cedar.EntityUID]bool{}
	for _, m := range mentions {
		if m.role != asHolder {
			joined[m.uid], joinedTypes[typeAsUID(m.uid.Type)] = true, true
		}
	}
	for _, m := range mentions {
		if m.role != asHolder || known[m.uid] || !near[m.uid].IsZero() {
			continue
		}
		if holders = append(holders, m.uid); !knownTypes[typeAsUID(m.uid.Type)] && !joinedTypes[typeAsUID(m.uid.Type)] {
			holderTypes = append(holderTypes, typeAsUID(m.uid.Type))
		}
	}
	maps.Copy(near, nearMisses(holders, maps.Keys(joined)))
	maps.Copy(nearTypes, nearMisses(holderTypes, maps.Keys(joinedTypes)))
	for _, m := range mentions {
		if meant, ok := nearTypes[typeAsUID(m.uid.Type)]; ok {
			c.report(m.at, true, "%s %.80s, whose type appears nowhere else (did you mean %.80s?)", m.role, m.uid, string(meant.ID))
		} else if meant, ok := near[m.uid]; ok {
			c.report(m.at, true, "%s %.80s, which appears nowhere else (did you mean %.80s?)", m.role, m.uid, meant)
		}
	}
}

// typeAsUID lets nearMisses compare the names of types.
func typeAsUID(t cedar.EntityType) cedar.EntityUID { return cedar.EntityUID{ID: cedar.String(t)} }

// knownEntities returns the entities and types in entities.json and in policies' scopes.
func (d *Directory) knownEntities() (entities, types map[cedar.EntityUID]bool) {
	entities, types = make(map[cedar.EntityUID]bool, len(d.Entities)), map[cedar.EntityUID]bool{}
	add := func(uid cedar.EntityUID) {
		if !isActionUID(uid) {
			entities[uid], types[typeAsUID(uid.Type)] = true, true
		}
	}
	for uid, entity := range d.Entities {
		add(uid)
		for parent := range entity.Parents.All() {
			add(parent)
		}
	}
	for _, p := range d.Policies {
		for _, scope := range []cedarx.Scope{p.Principal, p.Resource} {
			for _, uid := range scope.Entities() {
				add(uid)
			}
			if scope.Is != "" {
				types[typeAsUID(scope.Is)] = true
			}
		}
	}
	return entities, types
}

// nearMisses maps each stray to a known entity that it may be a slip for: one of
// its type whose id is an edit or a change of case away, or one of another type
// with its id. Two ids an edit apart share a spelling with a letter left out, so
// an index of those spellings saves comparing every pair.
func nearMisses(strays []cedar.EntityUID, known iter.Seq[cedar.EntityUID]) map[cedar.EntityUID]cedar.EntityUID {
	near := map[cedar.EntityUID]cedar.EntityUID{}
	if len(strays) == 0 {
		return near
	}
	const perSpelling = 8
	index, seen := map[string][]cedar.EntityUID{}, map[cedar.EntityUID]bool{}
	for _, stray := range strays {
		if seen[stray] {
			continue
		}
		seen[stray] = true
		for spelling := range shortSpellings(string(stray.ID)) {
			if same := index[string(spelling)]; len(same) < perSpelling {
				index[string(spelling)] = append(same, stray)
			}
		}
	}
	for uid := range known {
		for spelling := range shortSpellings(string(uid.ID)) {
			for _, stray := range index[string(spelling)] {
				if best, ok := near[stray]; ok && compareEntityUIDs(best, uid) <= 0 {
					continue
				}
				if stray.ID == uid.ID || stray.Type == uid.Type && suggest.Nearest(string(stray.ID), []string{string(uid.ID)}) != "" {
					near[stray] = uid
				}
			}
		}
	}
	return near
}

// shortSpellings yields id in lower case, whole and with each character left
// out, in a buffer that it reuses. Digits stay: user-17 is no slip for user-18.
func shortSpellings(id string) iter.Seq[[]byte] {
	const longest = 80
	return func(yield func([]byte) bool) {
		if len(id) > longest {
			return
		}
		lower := strings.ToLower(id)
		buffer := []byte(lower)
		if !yield(buffer) {
			return
		}
		for i, r := range lower {
			if !unicode.IsDigit(r) && !yield(append(append(buffer[:0], lower[:i]...), lower[i+utf8.RuneLen(r):]...)) {
				return
			}
		}
	}
}
