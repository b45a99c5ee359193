dist_man_MANS += \
	man/pprofd.1 \
	man/pprofd_add_tracer.3 \
	man/pprofd_backtrace.3 \
	man/pprofd_freeze.3 \
	man/pprofd_heap_allocated.3 \
	man/pprofd_heap_freed.3 \
	man/pprofd_label_set.3 \
	man/pprofd_labels_restore.3 \
	man/pprofd_labels_save.3 \
	man/pprofd_name_code.3 \
	man/pprofd_span_set.3 \
	man/pprofd_start.3 \
	man/pprofd_stop.3 \
	man/pprofd_thaw.3 \
	man/pprofd_write_profile.3
