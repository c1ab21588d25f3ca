// tsx scripts/generate-operations.ts [--check]
// Writes the native struct of each operation, and the code that reads it from JavaScript, from the table of operations.
import { readFileSync, writeFileSync } from 'node:fs';
import type { Field, FieldTable } from '../packages/models/src/plan/fields';
import { KERNEL_LIMITS, OPERATIONS } from '../packages/models/src/plan/operations';

const HEADER = new URL('../packages/native/cpp/operation_table.h', import.meta.url);

/** One member of a struct: its declaration, and the call that fills it. */
interface Member {
  readonly declaration: string;
  readonly reading: string;
}

const capitalised = (word: string): string => word[0].toUpperCase() + word.slice(1);
const quoted = (words: readonly string[]): string => `{${words.map((word) => `"${word}"`).join(', ')}}`;
/** `signed` is a keyword of C++. */
const memberName = (key: string): string => (key === 'signed' ? 'signed_' : key);

function typeOf(field: Field, key: string): string {
  if (field.type === 'list') return `std::vector<${typeOf(field.item, key)}>`;
  if (field.type === 'record') return field.name;
  if (field.type === 'choice') return capitalised(key);
  if (field.type === 'activation') return 'Activation';
  if (field.type === 'flag') return 'bool';
  const type =
    { buffer: 'BufferId', weight: 'WeightId', float: 'float', wideInteger: 'uint64_t' }[field.type as string] ?? 'int';
  return field.isOptional && field.fallback === undefined ? `std::optional<${type}>` : type;
}

function memberOf(field: Field, key: string): Member {
  const { type } = field.type === 'list' ? field.item : field;
  const name = memberName(key);
  const choices = 'choices' in field ? `, ${quoted(field.choices)}` : '';
  const enumeration =
    field.type === 'choice'
      ? `enum class ${capitalised(key)} { ${field.choices.map(capitalised).join(', ')} };\n  `
      : '';
  return {
    declaration: `${enumeration}${typeOf(field, key)} ${name}{${field.fallback ?? ''}};`,
    reading: `source.${type === 'float' ? 'number' : type}("${key}", ${name}${choices});`,
  };
}

function struct(name: string, fields: FieldTable, further: readonly Member[] = []): string {
  const nested = Object.values(fields).flatMap((field) =>
    field.type === 'list' && field.item.type === 'record' ? struct(field.item.name, field.item.fields) : [],
  );
  const seenByNativeCode = Object.entries(fields).filter(([, { type }]) => type !== 'name');
  const members = [...seenByNativeCode.map(([key, field]) => memberOf(field, key)), ...further];
  const declarations = members.map(({ declaration }) => `  ${declaration}\n`).join('');
  const readings = members.map(({ reading }) => `    ${reading}\n`).join('');
  return `${nested.join('')}struct ${name} {\n${declarations}\n  void read(const auto& source) {\n${readings}  }\n};\n\n`;
}

const KEPT: Record<string, Member> = {
  keys: { declaration: 'CachePart cache{};', reading: 'source.cache("kept", cache);' },
  state: { declaration: 'StatePlace state{};', reading: 'source.state("kept", state);' },
};

const structs = Object.entries(OPERATIONS).map(([name, { fields, derived = {}, keeps }]) => {
  // A derived value takes the place of an optional field of the same name.
  const given = Object.fromEntries(Object.entries<Field>(fields).filter(([key]) => !(key in derived)));
  const further = Object.entries(derived).map(([key, type]) => ({
    declaration: `${type} ${key}{};`,
    reading: `source.${type === 'int' ? 'integer' : 'flag'}("${key}", ${key});`,
  }));
  return struct(capitalised(name), given, keeps ? [...further, KEPT[keeps]] : further);
});

const names = Object.keys(OPERATIONS);
const limits = Object.entries(KERNEL_LIMITS).map(([name, most]) => `Max${capitalised(name)} = ${most}`);
const text = `// Written by \`npm run generate\` from packages/models/src/plan/operations/, which documents each field. Do not edit.
// clang-format off
#pragma once

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "plan_places.h"
#include "recipe/math.h"

namespace tokenstep {

constexpr int ${limits.join(', ')};

${structs.join('')}using Operation = std::variant<${names.map(capitalised).join(', ')}>;

// Applies X to the struct and the name of each operation.
#define TS_OPERATIONS(X) \\
${names.map((name) => `  X(${capitalised(name)}, "${name}")`).join(' \\\n')}

}  // namespace tokenstep
`;

if (!process.argv.includes('--check')) {
  writeFileSync(HEADER, text);
} else if (readFileSync(HEADER, 'utf8').replaceAll('\r\n', '\n') !== text) {
  console.error('operation_table.h does not match the table of operations: run `npm run generate`.');
  process.exitCode = 1;
}
