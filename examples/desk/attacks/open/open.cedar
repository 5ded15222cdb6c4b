// The attacks' "without policy" side: anybody may do anything.
permit (principal, action, resource);
