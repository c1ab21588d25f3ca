import fc from 'fast-check';

// Property tests repeat exactly. TEST_SEED explores further.
fc.configureGlobal({ seed: Number(process.env.TEST_SEED ?? 1) });
