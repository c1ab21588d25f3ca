import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import ts from 'typescript-eslint';

const inexact = ['exp', 'expm1', 'log', 'log2', 'log10', 'log1p', 'pow', 'sin', 'cos', 'tan', 'tanh'];
const message = 'Its last bits differ between engines: use exp and log from @tokenstep/core.';

const NOT_KIT_OR_FAMILY = String.raw`^(?!\.\./kit$|\./(?!(blueprint|index|registry)$)[\w-]+$)`;
const ONLY_THE_KIT = 'A family uses only what users get: export it from kit.ts, and import it from there.';

export default defineConfig(
  { ignores: ['**/dist', '**/build', 'site'] },
  js.configs.recommended,
  ts.configs.strictTypeChecked,
  {
    languageOptions: { parserOptions: { project: './tsconfig.json', tsconfigRootDir: import.meta.dirname } },
    rules: {
      'no-undef': 'off',
      '@typescript-eslint/restrict-template-expressions': ['error', { allowNumber: true }],
      '@typescript-eslint/no-confusing-void-expression': ['error', { ignoreArrowShorthand: true }],
    },
  },
  {
    files: ['packages/*/src/**/*.ts', 'bench/**/*.ts', 'examples/*.ts'],
    rules: { '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }] },
  },
  {
    files: ['packages/*/src/**/*.ts'],
    rules: {
      'no-restricted-properties': ['error', ...inexact.map((property) => ({ object: 'Math', property, message }))],
      'no-restricted-syntax': ['error', { selector: 'BinaryExpression[operator="**"]', message }],
    },
  },
  {
    files: ['packages/{core,sampler,speculative,telemetry}/src/**/*.ts'],
    rules: {
      'no-restricted-imports': ['error', { patterns: ['node:*'] }],
      'no-restricted-globals': ['error', 'process', 'Buffer'],
    },
  },
  {
    files: ['packages/models/src/architectures/*.ts'],
    ignores: ['**/{blueprint,index,registry}.ts'],
    rules: {
      'no-restricted-imports': ['error', { patterns: [{ regex: NOT_KIT_OR_FAMILY, message: ONLY_THE_KIT }] }],
    },
  },
  { files: ['**/*.js', '**/*.mjs', '**/test/**'], extends: [ts.configs.disableTypeChecked] },
  { files: ['**/*.cjs'], rules: { '@typescript-eslint/no-require-imports': 'off' } },
);
