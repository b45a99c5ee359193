dist_man_MANS += man/pprofd.1
