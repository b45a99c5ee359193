EXTRA_DIST += \
	debian/changelog \
	debian/control \
	debian/copyright \
	debian/pprofd-dev.install \
	debian/pprofd.docs \
	debian/pprofd.install \
	debian/pprofd.postrm \
	debian/rules \
	debian/source/format
