<?php
// templates.php SECONDS
// Has Twig compile and render templates for that long, and prints each distinct result.
require 'Twig/autoload.php';

$page = <<<'TWIG'
    {% extends "base" %}
    {% macro cell(value) %}<td>{{ value|number_format(2)|e }}</td>{% endmacro %}
    {% block body %}
    {% for row in rows|sort((a, b) => b <=> a)|filter(n => n is odd)|batch(5) %}
      <tr>{% for value in row|map(n => n * 1.5) %}{{ _self.cell(value) }}{% endfor %}</tr>
    {% endfor %}
    {% endblock %}
    TWIG;
$end = microtime(true) + $argv[1];
$round = 0;
do {
    // Each distinct source becomes a class for good, so most rounds only compile it.
    $loader = new Twig\Loader\ArrayLoader([
        'base' => '<h1>{{ title|title }}</h1>{% block body %}{% endblock %}',
        'page' => $page . '{# ' . $round++ % 500 . ' #}',
    ]);
    $twig = new Twig\Environment($loader);
    $twig->compileSource($loader->getSourceContext('page'));
    $results[md5($twig->render('page', ['title' => 'a table', 'rows' => range(1, 400)]))] = true;
} while (microtime(true) < $end);
echo implode(' ', array_keys($results)), "\n";
