# A short front for Meson. build/release is what gets installed; build/debug has the tests and
# the sanitizers.
PREFIX ?= /usr/local

release_options = --buildtype=debugoptimized
# Only here is a warning an error: a newer compiler's must not keep anyone from installing berth.
debug_options = --buildtype=debug -Db_sanitize=address,undefined -Dtests=true -Dwerror=true

.PHONY: release debug install deb test test-long manual lint soak bench clean FORCE
.PRECIOUS: build/%/sources

release debug: %: build/%/sources
	ninja -C build/$@ $(TARGETS)

# Meson lists each folder's files when it configures, so configure again when the list changes.
build/%/sources: FORCE
	@mkdir -p $(@D)
	@find src drivers proto tests bench -name '*.c' -o -name '*.proto' -o -name meson.build \
		2>/dev/null | LC_ALL=C sort >$@.new
	@cmp -s $@.new $@ || meson setup $(if $(wildcard $(@D)/build.ninja),--reconfigure) \
		$($*_options) $(@D) >$(@D)/setup.log || { cat $(@D)/setup.log; exit 1; }
	@mv $@.new $@

install: release
	meson configure build/release --prefix='$(abspath $(PREFIX))' >/dev/null
	DESTDIR='$(if $(DESTDIR),$(abspath $(DESTDIR)))' meson install -C build/release --quiet

deb:
	scripts/build-deb

test:
	scripts/test

test-long:
	scripts/test-long

manual: debug
	cp build/debug/packaging/manual/cli.md docs/reference/cli.md

lint: debug
	scripts/lint

soak:
	scripts/soak '$(or $(DURATION),5m)' $(SEED)

bench: release
	bench/run.py $(PARTS)

clean:
	rm -rf build
