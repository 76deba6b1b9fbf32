"""All that is known of what earlier releases stored. The rest of the code sees only the present form.

Each function is called where its data is loaded. It is given what any release stored, and leaves the present form as
it is. The tables themselves are changed by the revisions in `archive/migrations`.
"""
