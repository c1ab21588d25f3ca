// The CommonJS build bundles this file, and both entry points take their exports from that bundle.
export * from './index';
export * from './kit';
