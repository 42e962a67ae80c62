/**
 * The SDK interrupts workflow code that has run for 5 s by the clock on the wall, which a frozen or starved worker
 * exceeds with no fault of its own. Workflows share their modules, so what the interruption leaves half done can fail
 * every later task on that worker (guarantee "a crash loses nothing"). pawl's workflows run no code of their users, and
 * Temporal gives a task that takes too long to another worker anyway.
 *
 * The SDK reads this option, though its type does not list it.
 */
export const workflowSandbox: object = { isolateExecutionTimeout: '20 days' };
