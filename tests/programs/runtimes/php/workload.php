<?php
// workload.php SCENARIO [SECONDS]
// Repeats a scenario for ever, or for that long, and then prints each distinct result.
// A comment at the end of a line names it for the tests.

namespace App;

class Shape
{
    public function área(int $rounds): int
    {
        $sum = 0;
        for ($i = 0; $i < 3 * $rounds; $i++) $sum += $i % 7;  # heavy
        for ($i = 0; $i < $rounds; $i++) $sum += $i % 7;  # light
        return $sum;
    }
}

function inner(int $rounds = 20000): int
{
    return (new Shape)->área($rounds);  # inner
}

// The work is uneven, so that it cannot fall into step with the samples.
function compare(int $a, int $b): int
{
    array_map(fn ($rounds) => inner($rounds), [mt_rand(10000, 30000)]);  # compare
    return $a <=> $b;
}

function sandwich(): int
{
    $numbers = [3, 1, 2];
    usort($numbers, compare(...));  # sandwich
    return $numbers[0];
}

function helper(): string
{
    return md5(str_repeat('x', 1 << 20));
}

function numbers(): \Generator
{
    for ($i = 0; $i < 5; $i++) yield inner();
}

function relay(): \Generator
{
    yield from numbers();
}

function delegate(): \Generator
{
    yield from relay();
}

function generators(): int
{
    return array_sum(iterator_to_array(delegate(), false));
}

function task(): void
{
    for ($i = 0; $i < 5; $i++) \Fiber::suspend(sandwich());
}

function fibers(): int
{
    $fiber = new \Fiber(task(...));
    for ($sum = $fiber->start(); !$fiber->isTerminated();) $sum += $fiber->resume();
    return $sum;
}

class Guard
{
    public function __destruct()
    {
        inner();
    }
}

function guarded(): void
{
    $guard = new Guard;
}

// The destructor runs after the callback's frame has gone, but within its loop.
function destructors(): int
{
    return count(array_map(guarded(...), [1, 2]));
}

function on_warning(): bool
{
    return inner() > 0;
}

// The compiler moves the code for an undefined variable out of the loop's function.
function warnings(): int
{
    set_error_handler(on_warning(...));
    $copy = $undefined;
    if ($undefined) $copy = 1;
    restore_error_handler();
    return (int) $copy;
}

function call_even(callable $function): int
{
    return $function();
}

function call_odd(callable $function): int
{
    return $function();
}

function evals(): int
{
    $even = call_even(fn () => eval('return App\inner(2000);'));
    return $even + call_odd(fn () => eval("\n" . 'return App\inner(2000);'));  # evals
}

function descend(int $depth): int
{
    return $depth ? descend($depth - 1) + 1 : sandwich();
}

function deep(): int
{
    return descend(520);
}

function too_deep(): int
{
    return descend(2000);
}

function long_names(): int
{
    $class = str_repeat('Long', 30);
    if (!class_exists($class)) eval("class $class { static function run() { return App\\inner(); } }");
    return (new class { public function call($class) { return $class::run(); } })->call($class);
}

function napping(): int
{
    return array_map(fn () => sleep(100), [1])[0];  # napping
}

function allocating(): int
{
    return strlen(str_repeat('x', random_int(1, 100000)));  # allocating
}

function throwing(int $depth): int
{
    return $depth ? array_map(throwing(...), [$depth - 1])[0] : throw new \Exception('thrown');
}

function garbage(): int
{
    for ($i = 0; $i < 2000; $i++) {
        $node = new \stdClass;
        $node->self = [$node, fn () => $node, str_repeat('x', $i)];
    }
    return gc_collect_cycles() > 0;
}

function mixture(): int
{
    for ($caught = 0; $caught < 200;) {
        try {
            throwing(5);
        } catch (\Exception) {
            $caught++;
        }
    }
    $text = preg_replace_callback('/\w+/', fn ($word) => ucfirst($word[0]), str_repeat('a bc ', 2000));
    return $caught + strlen($text) + garbage() + generators() + fibers() + destructors() + warnings()
        + evals() + strlen(helper());
}

$scenario = "App\\$argv[1]";
$end = microtime(true) + ($argv[2] ?? INF);
echo "ready\n";
do {
    $results[$scenario()] = true;  # main
} while (microtime(true) < $end);
echo implode(' ', array_keys($results)), "\n";
