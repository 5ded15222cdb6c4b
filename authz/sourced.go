package authz

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz/audit"
	"github.com/bridle/bridle/authz/internal/call"
	"github.com/bridle/bridle/authz/internal/mask"
	"github.com/bridle/bridle/authz/internal/world"
	"github.com/bridle/bridle/internal/lang/cedarx"
)

// describeSourced returns what sources said of the entities that the decision
// looked at. Past mask.MaxText bytes it leaves entities out, and a replay that
// needs one of those cannot judge.
func describeSourced(w *world.World, read map[string]bool) (entities []audit.Entity) {
	room := mask.MaxText
	for uid, found := range w.Seen {
		if w.Sources.Entities[uid.Type] == nil || uid == w.Principal.UID {
			continue
		}
		e := describeEntity(found, w.State.Dir.Entities[uid], w.Granted(uid), read)
		size := len(e.UID) + len(e.Attributes) + len(e.Tags) + 64
		for _, names := range [...][]string{e.Parents, e.Unread} {
			for _, name := range names {
				size += len(name) + 8
			}
		}
		if size <= room {
			entities, room = append(entities, e), room-size
		}
	}
	slices.SortFunc(entities, func(a, b audit.Entity) int { return cmp.Compare(a.UID, b.UID) })
	return entities
}

// describeEntity returns what found has beyond the directory's entity and the groups granted.
func describeEntity(found world.Found, listed cedar.Entity, granted []cedar.EntityUID, read map[string]bool) audit.Entity {
	e := audit.Entity{UID: uidText(found.UID), Missing: !found.Exists}
	for parent := range found.Parents.All() {
		if !listed.Parents.Contains(parent) && !slices.Contains(granted, parent) {
			e.Parents = append(e.Parents, uidText(parent))
		}
	}
	var kept cedar.RecordMap
	for name, v := range beyond(found.Attributes, listed.Attributes).All() {
		switch {
		case !read[string(name)]:
			e.Unread = append(e.Unread, string(name))
		case kept == nil:
			kept = cedar.RecordMap{name: v}
		default:
			kept[name] = v
		}
	}
	if kept != nil {
		e.Attributes = recordJSON(cedar.NewRecord(kept))
	}
	if tags := beyond(found.Tags, listed.Tags); read[cedarx.Tags] {
		e.Tags = recordJSON(tags)
	} else if tags.Len() > 0 {
		e.Unread = append(e.Unread, cedarx.Tags)
	}
	slices.Sort(e.Parents)
	slices.Sort(e.Unread)
	return e
}

// recordedSource answers from a record, for a replay under policies that read
// some names. It fails for what the record lacks, which would otherwise seem not to exist.
func recordedSource(entities []audit.Entity, read map[string]bool) world.Source {
	byUID := make(map[string]audit.Entity, len(entities))
	for _, e := range entities {
		byUID[e.UID] = e
	}
	return func(_ context.Context, _ call.Principal, uid cedar.EntityUID) (entity cedar.Entity, found bool, err error) {
		e, ok := byUID[uidText(uid)]
		if !ok {
			return entity, false, errors.New("the record does not hold what it gave")
		}
		if lacking := slices.DeleteFunc(slices.Clone(e.Unread), func(name string) bool { return !read[name] }); len(lacking) > 0 {
			return entity, false, fmt.Errorf("the record does not hold the attribute %s", strings.Join(lacking, ", "))
		}
		parents := make([]cedar.EntityUID, len(e.Parents))
		for i, parent := range e.Parents {
			err = cmp.Or(err, parents[i].UnmarshalCedar([]byte(parent)))
		}
		entity.Parents = cedar.NewEntityUIDSet(parents...)
		return entity, !e.Missing, cmp.Or(err, readRecord(e.Attributes, &entity.Attributes), readRecord(e.Tags, &entity.Tags))
	}
}
