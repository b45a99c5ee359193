<?php
// Prepended to a script, it writes Excimer's profile of it to standard error, as folded stacks.
$excimer = new ExcimerProfiler;
$excimer->setEventType(EXCIMER_CPU);
$excimer->setPeriod(0.0041);
$excimer->start();
register_shutdown_function(function () use ($excimer) {
    $excimer->stop();
    fwrite(STDERR, $excimer->getLog()->formatCollapsed());
});
