if [ ! -x "$CI_CACHE/lint/bin/golangci-lint" ]; then
	micromamba create -q -y -p "$CI_CACHE/lint" -c conda-forge golangci-lint=2.12.2
fi
mkdir -p "$CI_CACHE/bin"
ln -sf "$CI_CACHE/lint/bin/golangci-lint" "$CI_CACHE/bin/"
export PATH="$CI_CACHE/bin:$PATH"
