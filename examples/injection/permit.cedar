// A mail assistant, before any recipe. Each other file is tested with this one alone.
@id("users-may-use-the-assistant")
permit (principal is User, action, resource);
