# Installs the MCP peers of testdata/mcp: Node 22 with the npm packages, and one
# Python environment for each major version of the Python SDK.
mcp_prefix=${CI_CACHE:-/var/tmp/bridle-ci}/mcp
if [ ! -x "$mcp_prefix/node/bin/node" ]; then
	micromamba create -y -q -p "$mcp_prefix/node" -c conda-forge 'nodejs=22'
fi

# Each manifest is copied last, so that an install that was cut short is made again.
if ! cmp -s testdata/mcp/package.json "$mcp_prefix/package.installed"; then
	cp testdata/mcp/package.json "$mcp_prefix/package.json"
	PATH=$mcp_prefix/node/bin:$PATH npm install --prefix "$mcp_prefix" --no-package-lock --ignore-scripts --no-audit --no-fund --loglevel=error
	cp testdata/mcp/package.json "$mcp_prefix/package.installed"
fi
for mcp_python in python1 python2; do
	if ! cmp -s "testdata/mcp/$mcp_python.txt" "$mcp_prefix/$mcp_python/installed.txt"; then
		python3 -m venv --clear "$mcp_prefix/$mcp_python"
		"$mcp_prefix/$mcp_python/bin/pip" install -q --disable-pip-version-check -r "testdata/mcp/$mcp_python.txt"
		cp "testdata/mcp/$mcp_python.txt" "$mcp_prefix/$mcp_python/installed.txt"
	fi
done
export BRIDLE_TEST_MCP=$mcp_prefix
