// Paths are from the root of the repository, where .ci/run starts ESLint.
import js from '@eslint/js';
import globals from 'globals';

export default [
  js.configs.recommended,
  { rules: { 'no-unused-vars': ['error', { ignoreRestSiblings: true }] } },
  { files: ['**/static/**'], languageOptions: { globals: globals.browser } },
  { files: ['examples/node/**'], languageOptions: { globals: globals.nodeBuiltin } },
  { files: ['integration/clients/**'], ignores: ['**/static/**'], languageOptions: { sourceType: 'commonjs', globals: globals.node } },
];
