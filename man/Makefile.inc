dist_man_MANS += \
	man/pprofd.1 \
	man/pprofd_start.3 \
	man/pprofd_stop.3
