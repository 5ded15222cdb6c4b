@id("read-before-write")
forbid (principal, action == Action::"write_file", resource)
unless { context.run.completed.contains("read_file") };
