"""Recording the inputs that a program reads. It is loaded only under the record switch, or in a replay."""
