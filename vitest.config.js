export default {
  test: {
    include: ["test/**/*.test.js"],
    testTimeout: 30_000,
    hookTimeout: 30_000,
    maxWorkers: 3,
    reporters: "dot",
    expect: { poll: { timeout: 15_000, interval: 20 } },
  },
};
