#!/usr/bin/env node
// A committed file, so that npm can link the command before the package is built.
import '../dist/main.js';
